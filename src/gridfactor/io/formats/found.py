"""What is known of an input's files before their format is."""

import functools
from dataclasses import dataclass
from pathlib import Path

import h5py

from gridfactor.errors import InputError
from gridfactor.io.files import TextFile, is_packed, open_bytes, parts_of, reason
from gridfactor.io.store.hdf5 import DAMAGE, open_any

_START = 1 << 14  # bytes


@dataclass(frozen=True)
class Found:
    """A file, a folder or a pattern, with the `layout` and `encoding` that the user gave."""

    name: str
    layout: str | None = None
    encoding: str | None = None

    @functools.cached_property
    def parts(self) -> list[Path]:
        """The data files, in natural order."""
        return parts_of(self.name)

    @functools.cached_property
    def start(self) -> bytes:
        """The first bytes of the first part, unpacked."""
        with open_bytes(self.parts[0]) as file:
            return file.read(_START)

    @functools.cached_property
    def lines(self) -> list[str]:
        """The first few lines that are not blank, trimmed. The last may be cut short."""
        text = self.start.decode(self.encoding or "utf-8", "replace").removeprefix("\ufeff")
        return [line.strip() for line in text.splitlines() if line.strip()]

    @functools.cached_property
    def hdf5_names(self) -> frozenset[str] | None:
        """The members and attributes of an HDF5 file's root, or None for any other file."""
        if not h5py.is_hdf5(self.parts[0]) and not self.start.startswith(b"\x89HDF"):
            return None
        try:
            with open_any(self.binary_file("HDF5")) as file:
                return frozenset([*file, *file.attrs])
        except InputError:
            raise
        except DAMAGE as error:
            raise InputError(f"cannot read {self.name}: it is damaged ({reason(error)})") from None

    def _only_part(self, kind: str) -> Path:
        if len(self.parts) > 1:
            raise InputError(f"{self.name} is {len(self.parts)} files, and {kind} must be one")
        return self.parts[0]

    def binary_file(self, kind: str) -> Path:
        """The one file of a format that has to be read as it lies."""
        if is_packed(self.parts[0]):
            raise InputError(f"{self.name} is a compressed binary file: decompress it first")
        return self._only_part(kind)

    def text_file(self, kind: str) -> TextFile:
        """The one file of a format that is read from its start to its end."""
        return TextFile(self._only_part(kind), self.encoding)

    def text_files(self) -> list[TextFile]:
        """All the parts, as text."""
        return [TextFile(part, self.encoding) for part in self.parts]
