"""Options as the fields of a frozen dataclass. Flags, TOML keys and parameters follow from them."""

import difflib
import functools
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self

from gridfactor.errors import InputError
from gridfactor.options.kinds import FLAG, Kind, choice, converted


@dataclass(frozen=True)
class Option:
    """A declared option. A default of None is described by `automatic`.

    `needs` is another option, and then any values of which that must have one.
    """

    name: str
    kind: Kind[object]
    default: object
    help: str
    automatic: str = ""
    needs: tuple[str, ...] = ()

    @property
    def parameter(self) -> str:
        """The estimators' name for the option."""
        renamed = {"k": "n_components", "seed": "random_state", "threads": "n_threads"}
        return renamed.get(self.name, self.name)

    @property
    def flag(self) -> str:
        """The command line's name for the option."""
        return "-k" if self.name == "k" else "--" + self.name.replace("_", "-")


type Spelling = Callable[[Option], str]
"""Names an option in messages as the user wrote it."""


def option[T](
    default: T,
    help: str,
    kind: Kind[object] | None = None,
    *,
    automatic: str = "",
    needs: tuple[str, ...] = (),
    offered: Callable[[Any], bool] = lambda _: True,
) -> T:
    """A field that users can set. One that is annotated as a bool or a Literal needs no `kind`.

    `offered` says of a class whether its users can; if not, the field keeps its default.
    """
    described = {"help": help, "automatic": automatic, "needs": needs}
    return field(default=default, metadata={"kind": kind, "offered": offered, "about": described})


def _kind_of(name: str, annotation: object) -> Kind[object]:
    for part in (annotation, *typing.get_args(annotation)):
        part = getattr(part, "__value__", part)  # of an alias
        words = typing.get_args(part)
        if typing.get_origin(part) is Literal and all(isinstance(word, str) for word in words):
            return choice(*words)
    if annotation not in (bool, bool | None):
        raise TypeError(f"{name} is neither a bool nor a Literal of text, so give it a kind")
    return FLAG


@dataclass(frozen=True, kw_only=True)
class Declared:
    """Values of options. One whose `needs` are not met is None."""

    name: ClassVar[str]  # for messages

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, Option]:
        """The options that are offered, by name."""
        annotations = typing.get_type_hints(cls)
        for each in fields(cls):
            if not each.metadata:
                raise TypeError(f"{cls.__name__}.{each.name} must be made by option(...)")
        return {
            each.name: Option(
                name=each.name,
                kind=each.metadata["kind"] or _kind_of(each.name, annotations[each.name]),
                default=each.default,
                **each.metadata["about"],
            )
            for each in fields(cls)
            if each.metadata["offered"](cls)
        }

    @classmethod
    def parse(
        cls, given: Mapping[str, object], spell: Spelling, kin: Sequence[type[Declared]] = ()
    ) -> Self:
        """Check what a user has given. None is not given. `kin` have options that may be meant."""
        given = {name: value for name, value in given.items() if value is not None}
        values = {name: cls._converted(name, value, spell, kin) for name, value in given.items()}
        options = cls.restore(values)
        for name in given:
            if getattr(options, name) is None:
                other, *needed = cls.declared()[name].needs
                setting = f"{spell(cls.declared()[other])} {' or '.join(needed)}".strip()
                raise InputError(f"{spell(cls.declared()[name])} applies only with {setting}")
        return options.checked(spell)

    @classmethod
    def _converted(
        cls, name: str, value: object, spell: Spelling, kin: Sequence[type[Declared]]
    ) -> object:
        alike = [each.declared()[name] for each in (cls, *kin) if name in each.declared()]
        if not alike:
            near = difflib.get_close_matches(name, cls.declared(), 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise InputError(f"unknown option {name!r}{hint}")
        if name not in cls.declared():
            raise InputError(f"{spell(alike[0])} does not apply to {cls.name}")
        varies = name != "k" and len({each.kind.describe for each in alike}) > 1
        label = f"{spell(alike[0])} of {cls.name}" if varies else spell(alike[0])
        return converted(label, alike[0].kind, value)

    @classmethod
    def restore(cls, values: Mapping[str, object]) -> Self:
        """Options from values that have been checked before, with the defaults of the rest."""
        settled = {each.name: values.get(each.name, each.default) for each in fields(cls)}
        for each in fields(cls):
            if needs := each.metadata["about"]["needs"]:
                other = settled[needs[0]]
                if other is None or (needs[1:] and other not in needs[1:]):
                    settled[each.name] = None
        return cls(**settled)

    def checked(self, spell: Spelling) -> Self:
        """The options, once those that do not go together have been refused."""
        return self

    def values(self) -> dict[str, object]:
        """The options that are offered, by name."""
        return {name: getattr(self, name) for name in self.declared()}

    def with_values(self, values: Mapping[str, object]) -> Self:
        """A copy with other values, which have been checked before."""
        return replace(self, **values)
