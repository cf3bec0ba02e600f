"""Compilation of kernels, and a disk cache that many ranks can fill at once."""

import contextlib
import functools
import hashlib
import pickle
import re
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event, serialize

# Kernels allocate nothing, so they go without Numba's runtime and its reference counts.
_FLAGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_DIGEST = hashlib.sha256().digest_size
_PATIENCE = 30  # seconds that a process waits for another to compile the same variant
_MISS = "gridfactor:miss"


@functools.cache
def _sources(module: str) -> bytes:
    """A digest of a module of kernels, and of those that it imports."""
    text = Path(__file__).with_name(f"{module}.py").read_text("utf-8")
    imported = re.findall(r"^from gridfactor\.kernels\.(\w+)", text, re.MULTILINE)
    return hashlib.sha256(b"".join([text.encode(), *map(_sources, imported)])).digest()


class _Variant:
    """The file of one compiled variant: a digest, and then the code that it covers."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def lock(self) -> contextlib.AbstractContextManager[object]:
        """Held by the process that compiles the variant."""
        from filelock import FileLock

        return FileLock(self._path.with_suffix(".lock"), _PATIENCE, thread_local=False)

    def load(self, _key: Any) -> Any:
        """The code, or None if the file is missing or damaged."""
        with contextlib.suppress(OSError):
            stored = self._path.read_bytes()
            digest = stored[:_DIGEST]
            code = stored[_DIGEST:]
            if hashlib.sha256(code).digest() == digest:
                return pickle.loads(code)
        return None

    def save(self, _key: Any, data: Any) -> None:
        code = serialize.dumps(data)
        temporary = self._path.with_suffix(f".{secrets.token_hex(8)}.part")
        try:
            temporary.write_bytes(hashlib.sha256(code).digest() + code)
            temporary.replace(self._path)
        finally:
            temporary.unlink(missing_ok=True)


class _Cache(caching.FunctionCache):
    """Keeps each compiled variant under its own name.

    Numba lists a function's variants in one index and numbers their files, so processes that
    compile different variants at once can pair one's entry with another's code. It also misses
    edits to the files that a function calls into, and runs damaged code.

    Of the processes that miss a variant, one compiles it while it has the `turn`, and the others
    load the result. Otherwise ranks that share cores would slow one another.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.turn = contextlib.ExitStack()

    def _select(self, signature: Any, context: Any) -> None:
        key = repr((signature, context.codegen().magic_tuple(), numba.__version__))
        module = self._py_func.__module__.rpartition(".")[2]
        digest = hashlib.sha256(key.encode() + _sources(module)).hexdigest()[:20]
        name = f"{self._impl.filename_base}-{digest}.nbc"
        self._cache_file = _Variant(Path(self._cache_path, name))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method first imports the whole compiler, which cached code does not need.
        self._select(sig, target_context)
        if (found := self._load_overload(sig, target_context)) is not None:
            return found
        event.start_event(_MISS)
        with contextlib.suppress(OSError, NotImplementedError):  # then it is compiled twice
            self.turn.enter_context(self._cache_file.lock())
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select(sig, data.target_context)
        with contextlib.suppress(OSError):  # a full disk costs the next run a compilation
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any], **flags: Any) -> Callable[..., Any]:
    """Compile `function` on its first call, without the GIL, and keep the result on disk."""
    compiled = numba.njit(**_FLAGS, **flags)(function)
    try:
        cache = compiled._cache = _Cache(function)
    except RuntimeError:  # no folder is writable: compile in each process
        return compiled
    compile_or_load = compiled.compile

    def in_turn(signature: Any) -> Any:
        with cache.turn:
            return compile_or_load(signature)

    compiled.compile = in_turn
    return compiled


def reordering_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be taken in any order, which lets them be vectorised."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` into the kernels that call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_FLAGS)(function)


@contextlib.contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever a kernel is missing from the cache."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            notify()

        def on_end(self, _: Any) -> None:
            pass

    with (
        event.install_listener("numba:compile", Listener()),
        event.install_listener(_MISS, Listener()),
    ):
        yield
