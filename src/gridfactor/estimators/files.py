"""The files behind a fitted estimator, which what it writes must not lose."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike
from gridfactor.io.outputs import Stamp, stamp
from gridfactor.io.store import checkpoint


def _paths(inputs: Iterable[object]) -> tuple[str, ...]:
    return tuple(os.path.realpath(path) for path in inputs if isinstance(path, str | os.PathLike))


def _as_it_is(path: PathLike) -> dict[str, Stamp]:
    return {os.path.realpath(path): stamp(path)}


@dataclass(frozen=True)
class Files:
    """The inputs; and as they then were, the model's own files and the checkpoint of its fit."""

    inputs: tuple[str, ...] = ()
    models: Mapping[str, Stamp] = field(default_factory=dict)
    checkpoints: Mapping[str, Stamp] = field(default_factory=dict)
    changed: bool = False

    @classmethod
    def of_fit(cls, inputs: Iterable[object], kept: PathLike | None) -> Files:
        """After a fit. Inputs that are not paths are passed over."""
        return cls(_paths(inputs), checkpoints=_as_it_is(kept) if kept else {})

    @classmethod
    def of_model(cls, path: PathLike) -> Files:
        """Just before a model file is read."""
        return cls(models=_as_it_is(path))

    def after_changing(self, *inputs: object) -> Files:
        """Once the model has been changed, perhaps by more data."""
        return replace(self, inputs=tuple({*self.inputs, *_paths(inputs)}), changed=True)

    def all(self) -> tuple[str, ...]:
        """The paths that no export may replace."""
        return *self.inputs, *self.models

    def check_nothing_is_lost(self, path: PathLike) -> None:
        """Refuse to save a change in place over what another writer has saved there since."""
        seen = self.models.get(os.path.realpath(path))
        if self.changed and seen and stamp(path) not in (seen, None):
            raise InputError(
                f"{path} has been replaced since it was loaded or saved, and saving would lose "
                "that. Load it and change it again, or save under another name"
            )

    def after_saving(self, world: Group, path: PathLike) -> Files:
        """Remove the checkpoint, unless it is another fit's by now. Collective."""
        for kept, seen in self.checkpoints.items():
            if not world.any(stamp(kept) != seen):
                checkpoint.remove(world, kept)
        return replace(self, models={**self.models, **_as_it_is(path)}, checkpoints={})
