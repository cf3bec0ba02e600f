"""What checksums add to writing and reading a model."""

import os
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.sparse

from bench.harness import Bench, Contender, table
from gridfactor import ImplicitALS, load
from gridfactor.io.store.checksums import Checksums


def save(_comm: Any, _threads: int, path: str, checked: bool) -> Any:
    model = load(path)

    def timed() -> Any:
        with patch.object(Checksums, "write", Checksums.write if checked else lambda *_: None):
            model.save(f"{path}.copy")
        return lambda: os.remove(f"{path}.copy") or 0

    return timed


def read(_comm: Any, _threads: int, path: str, checked: bool) -> Any:
    load(path)  # so that neither the file nor fresh pages of a virtual machine are waited for

    def timed() -> Any:
        with patch.object(Checksums, "of", Checksums.of if checked else lambda *_: None):
            model = load(path)
        return lambda: len(model.row_ids_)

    return timed


def checksums(bench: Bench) -> None:
    users, path = 2000 if bench.smoke else 2_000_000, bench.folder / "model.h5"
    x = scipy.sparse.random_array((users, users // 10), density=100 / users, rng=bench.seed)
    ImplicitALS(64, max_iter=1).fit(x.astype(np.float32)).save(path)
    rows = []
    for name, work in (("save", save), ("load", read)):
        pair = [Contender(name, work, {"path": path, "checked": on}) for on in (False, True)]
        bench.race(pair, 3 * bench.rounds)
        plain, checked = (contender.median for contender in pair)
        rows.append([f"`{name}`", f"{plain:.3g}", f"{checked:.3g}", f"{checked / plain - 1:+.0%}"])
    title = f"A model file of {os.path.getsize(path) / 1e6:.0f} MB, in seconds."
    table(title, ["", "Without checksums", "With", "Change"], rows)
