"""The files behind a fitted estimator, which what it writes must not lose."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike
from gridfactor.io.outputs import Stamp, stamp
from gridfactor.io.store import checkpoint


def _paths(inputs: Iterable[object]) -> tuple[str, ...]:
    return tuple(os.path.realpath(path) for path in inputs if isinstance(path, str | os.PathLike))


@dataclass(frozen=True)
class _Seen:
    """A file as it was at some time."""

    path: str
    stamp: Stamp

    @classmethod
    def now(cls, path: PathLike) -> _Seen:
        return cls(os.path.realpath(path), stamp(path))

    def has_changed(self) -> bool:
        return stamp(self.path) != self.stamp


@dataclass(frozen=True)
class Files:
    """The inputs, the model file that was loaded, and the checkpoint that the fit left."""

    inputs: tuple[str, ...] = ()
    model: _Seen | None = None
    checkpoint: _Seen | None = None
    updated: bool = False

    @classmethod
    def of_fit(cls, inputs: Iterable[object], kept: PathLike | None) -> Files:
        """After a fit. Inputs that are not paths are passed over."""
        return cls(_paths(inputs), checkpoint=_Seen.now(kept) if kept else None)

    @classmethod
    def of_model(cls, path: PathLike) -> Files:
        """Just before a model file is read."""
        return cls(model=_Seen.now(path))

    def after_updating(self, source: object) -> Files:
        """Once the model has taken in more data."""
        inputs = tuple(dict.fromkeys(self.inputs + _paths([source])))
        return replace(self, inputs=inputs, updated=True)

    def all(self) -> tuple[str, ...]:
        """The paths that no export may replace."""
        return (*self.inputs, self.model.path) if self.model else self.inputs

    def check_nothing_is_lost(self, path: PathLike) -> None:
        """Refuse to save an update in place over what another writer has saved there since."""
        model = self.model
        in_place = self.updated and model and model.path == os.path.realpath(path)
        if in_place and model and model.has_changed() and os.path.exists(path):
            raise InputError(
                f"{path} has been replaced since it was loaded, and saving would lose that. Load "
                "it and update it again, or save under another name"
            )

    def after_saving(self, world: Group, path: PathLike) -> Files:
        """Remove the checkpoint, unless it is another fit's by now. Collective."""
        kept, saved = self.checkpoint, _Seen.now(path)
        if kept and not world.any(kept.has_changed()):
            checkpoint.remove(world, kept.path)
        elsewhere = self.model and self.model.path != saved.path
        return replace(self, model=self.model if elsewhere else saved, checkpoint=None)
