"""Replacing an output in one step, by one writer at a time, and never over an input."""

import contextlib
import glob
import hashlib
import os
import re
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from gridfactor.errors import GridfactorError, InputError, OutputError
from gridfactor.io.files import PathLike, parts_of, reason

LEASE = 15.0  # seconds without a sign of life after which a writer on another host counts as dead
_LONGEST_NAME = 150  # bytes, which leave room for the endings of the hidden files

type Stamp = tuple[int, int, int] | None


def stamp(path: PathLike) -> Stamp:
    """What changes when the file is replaced, or None if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _hidden(target: Path, ending: str) -> Path:
    name = os.fsencode(target.name)
    if len(name) > _LONGEST_NAME:
        name = hashlib.sha256(name).hexdigest().encode()
    return target.with_name(f".{os.fsdecode(name)}.{ending}")


def _create_beside(target: Path) -> Path:
    temporary = _hidden(target, f"{secrets.token_hex(4)}.part")
    temporary.touch(exist_ok=False)
    return temporary


def remove_leftovers(path: PathLike) -> None:
    """Delete what killed processes left half-written on their way to `path`, which is claimed."""
    target = _real(path)
    for part in target.parent.glob(f"{glob.escape(_hidden(target, '').name)}{'[0-9a-f]' * 8}.part"):
        with contextlib.suppress(OSError):
            part.unlink()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _files_of(source: PathLike) -> list[Path]:
    """The files that reading `source` may open: its parts, or PLANC's blocks or sizes."""
    name = os.fspath(source)
    blocks = glob.glob(glob.escape(name) + "*_*") if not os.path.exists(name) else []
    files = [Path(block) for block in blocks if re.fullmatch(r"\d+_\d+", block[len(name) :])]
    with contextlib.suppress(InputError, OSError):  # reading it will say what is wrong
        files += parts_of(source)
        files.append(Path(name).with_suffix(".info"))
    return files


def _would_join(path: PathLike, source: PathLike) -> bool:
    """Whether a new file would be a part of the folder or the pattern `source`."""
    if os.path.isdir(source):
        return _real(path).is_relative_to(_real(source))
    is_pattern = not os.path.exists(source) and glob.has_magic(os.fspath(source))
    return is_pattern and _real(path).full_match(_real(source))


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that `replacing` could not write, or that belongs to one of the inputs."""
    target = _real(path)
    try:
        if os.fspath(path).endswith(os.sep) or (target.exists() and not target.is_file()):
            raise InputError(f"cannot write {path}: it is a folder or a device, not a file")
        for source in inputs:
            files = _files_of(source) if target.exists() else []
            if any(file.exists() and target.samefile(file) for file in files):
                raise InputError(f"cannot write {path}: it is also the input")
            if _would_join(path, source):
                raise InputError(f"cannot write {path}: it would become a part of the input")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        _create_beside(target).unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {reason(error)}") from None


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Report a failure to write, such as a full disk."""
    try:
        yield
    except GridfactorError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {reason(error)}") from None


class _Claim:
    """A file beside `path` that its one writer keeps fresh. Locks fail on NFS and Lustre."""

    def __init__(self, path: PathLike) -> None:
        import filelock

        self._path = path
        self._target = _real(path)
        self._lease = filelock.SoftFileLease(
            _hidden(self._target, "lock"), lease_duration=LEASE, heartbeat_interval=LEASE / 10
        )
        self._acquire()
        self._seen = stamp(self._target)

    def _acquire(self) -> None:
        """Wait for another writer for as long as it takes to tell that it is alive."""
        lease = self._lease
        with writing(self._path):
            before = stamp(lease.lock_file)
            with contextlib.suppress(TimeoutError):
                lease.acquire(timeout=1.1 * LEASE)
                return
            if lease.owner is None and stamp(lease.lock_file) == before:
                lease.break_lock()  # its writer died before it could sign it
            try:
                lease.acquire(timeout=0)
            except TimeoutError:
                owner = lease.owner
                who = f"process {owner.pid} on {owner.hostname}" if owner else "another process"
                raise InputError(
                    f"cannot write {self._path}: {who} is at work on it, as {lease.lock_file} "
                    "shows. Wait for that to end, or name another file"
                ) from None

    def replace_by(self, temporary: Path) -> None:
        """A claim that has lapsed, as in a suspended job, holds if nobody has written meanwhile."""
        if self._lease.compromise or not self._lease.is_lock_held_by_us:
            self.release()
            self._acquire()
            if stamp(self._target) != self._seen:
                self.release()
                raise OutputError(f"cannot write {self._path}: another process has taken it over")
        os.replace(temporary, self._target)
        self._seen = stamp(self._target)

    def release(self) -> None:
        with contextlib.suppress(OSError):  # the next writer can tell that this one has gone
            self._lease.release()


_claims: dict[tuple[int, int, Path], _Claim] = {}


@contextlib.contextmanager
def claiming(path: PathLike) -> Iterator[_Claim]:
    """Keep other threads and processes from writing `path` in this block. It can be nested."""
    key = os.getpid(), threading.get_ident(), _real(path)
    if key in _claims:
        yield _claims[key]
        return
    _claims[key] = _Claim(path)
    try:
        yield _claims[key]
    finally:
        _claims.pop(key).release()


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A new file that takes the place of `path` once the block ends without an error."""
    check_writable(path)
    target = _real(path)
    with claiming(path) as claim:
        with writing(path):
            temporary = _create_beside(target)
        try:
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with writing(path):
                _flush(temporary)
                claim.replace_by(temporary)
            with contextlib.suppress(OSError):  # not every file system can flush a folder
                _flush(target.parent)
        finally:
            temporary.unlink(missing_ok=True)
