"""Work on a fitted model that needs further data to be read."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np

from gridfactor.analysis.catalogue import Catalogue
from gridfactor.devices.device import Device
from gridfactor.errors import InputError
from gridfactor.families import Family
from gridfactor.families.recommender import Recommender
from gridfactor.grid.group import Comm, Group
from gridfactor.grid.placement import open_device
from gridfactor.io.files import PathLike, as_text_files
from gridfactor.io.store import model_file
from gridfactor.io.store.fitted import Fitted, Side
from gridfactor.jobs.matching import adopt_ids, mismatch, places_in
from gridfactor.jobs.problem import Asked, laid_out, merge_of, read_entries, read_source
from gridfactor.jobs.session import session
from gridfactor.kernels.arrays import Array
from gridfactor.matrix import scaling
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.ids import no_match
from gridfactor.matrix.source import Entries
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.matrix.table import Table
from gridfactor.options.kinds import converted
from gridfactor.options.shared import HOLDING_OUT, READING, check_further

if TYPE_CHECKING:
    import polars as pl

    from gridfactor.analysis.evaluate import Metrics


@dataclass
class OpenModel:
    """A whole model on every rank, and the ranks and threads that work on it. Collective."""

    world: Group
    device: Device
    fitted: Fitted

    def __post_init__(self) -> None:
        self.pool = self.device.host_pool
        # What further data is read with, unless it is given anew.
        self.usual: Asked = {
            "usual_columns": self.fitted.family.columns,
            "usual_missing": self.fitted.family.missing,
            "known": (self.fitted.rows.index, self.fitted.side(1).index),
        }

    @classmethod
    @contextlib.contextmanager
    def open(
        cls,
        model: Fitted | PathLike,
        comm: Comm,
        threads: int | None,
        device: str | None = None,
        leaves_row_ids: bool = False,
    ) -> Iterator[OpenModel]:
        """Start work on a model. Of a file, each rank holds only the parts that it uses.

        `device` is for ranking, since solving for new rows needs the CPU. `leaves_row_ids` is for
        `recommend` and `update`, which need no array of all the rows' ids.
        """
        with (
            session(comm, threads) as (world, pool),
            open_device(world, pool, device) as opened,
            contextlib.nullcontext(model)
            if isinstance(model, Fitted)
            else model_file.mapped(model, world, leaves_row_ids) as fitted,
        ):
            yield cls(world, opened, fitted)

    def alone(self) -> OpenModel:
        """The same model, for this rank to work on by itself."""
        return OpenModel(Group(), self.device, self.fitted)

    def family(self, reading: Mapping[str, object]) -> Family:
        """The model's options, with those of its own run and input replaced by `reading`."""
        family = self.fitted.family
        check_further(reading)
        given = {name: value for name, value in reading.items() if value is not None}
        if unknown := set(given) - set(family.declared()):
            raise InputError(f"{min(unknown)} does not apply to {family.name}")
        passing = dict.fromkeys(("grid", "threads", "init", *READING, *HOLDING_OUT))
        passing |= {"half_life": None} if family.half_life else {}
        return family.with_values(
            passing
            | {name: converted(name, family.declared()[name].kind, v) for name, v in given.items()}
        )

    def entries(self, data: object, family: Family, **asked: Unpack[Asked]) -> Entries:
        """Read further entries. Their columns are chosen as the model's were, unless given."""
        fitted = self.fitted
        asked |= self.usual | Asked(triples=fitted.is_recommender)
        entries = read_entries(self.world, self.pool, data, family, **asked)
        for side in (0, 1) if fitted.is_recommender else (1,):
            adopt_ids(fitted, entries, side)
        return entries

    def _test_entries(self, data: object, family: Family, **asked: Unpack[Asked]) -> Entries:
        """`entries` that must be about the model's users and items."""
        entries = self.entries(data, family, **asked)
        for side in (0, 1):
            if error := mismatch(self.fitted, entries, side, places_in(self.fitted, entries, side)):
                raise error
        return entries

    def predict(self, pairs: object, reading: Mapping[str, object]) -> Iterator[pl.DataFrame]:
        """The table of each pair's score."""
        from gridfactor.analysis.recommend import predict, require_recommender

        require_recommender(self.fitted, "predict")
        entries = self._test_entries(pairs, self.family(reading), ids_only=True)
        return predict(self.world, self.pool, self.fitted, entries)

    def evaluate(
        self,
        test: object,
        reading: Mapping[str, object],
        cutoffs: Sequence[int] | None,
        include_seen: bool,
        side: int | None,
    ) -> Metrics:
        """A recommender's metrics on test entries, or any other model's against labels."""
        from gridfactor.analysis import clusters, evaluate

        fitted = self.fitted
        family = self.family(reading)
        if not fitted.is_recommender:
            clusters.require_nonnegative(fitted, "evaluate")
            given = cutoffs is not None or include_seen
            given |= any(value is not None for name, value in reading.items() if name != "encoding")
            (test,) = as_text_files(family.encoding, test)
            fitted.require(not given, "ranking, or reading test entries,", "a recommender")
            with self.world.agree():
                return clusters.compare(fitted, side or 0, test)
        fitted.require(side is None, "choosing a side", "clusters")
        entries = self._test_entries(test, family)
        truth = evaluate.Truth.spread(self.world, self.device, entries, merge_of(family))
        return evaluate.evaluate(truth, Catalogue(fitted), cutoffs, include_seen)

    def rescale(self, a: SparseMatrix, columns: Side) -> None:
        """Scale new rows as the model's were. A new column weighs as much as the rarest."""
        if how := self.fitted.family.scale:
            idf = columns.arrays.get("idf")
            scaling.rescale(
                a, how, None if idf is None else np.where(idf > 0, idf, idf.max())[a.columns.owned]
            )

    def _with_model_columns(
        self, source: Entries | Table, warn: Callable[[str], None]
    ) -> Entries | Table:
        """`source` with the model's columns in the model's order. Warns of those that differ."""
        fitted = self.fitted
        ids = self.fitted.side(1).ids
        if source.ids[1] is None and source.shape[1] != len(ids):
            raise InputError(
                f"{source.name} has {source.shape[1]} columns, and the model {len(ids)}"
            )
        places = places_in(fitted, source, 1)
        if np.array_equal(places, fitted.side(1).held):
            return source
        matched = int((places >= 0).sum())
        if matched == 0 or mismatch(fitted, source, 1, places):
            raise no_match(source.name, "columns", source.labels(1), ids, matched)
        absent = 0 if source.listed else len(ids) - matched
        if absent or matched < len(places):
            warn(
                f"{len(places) - matched:,} columns of {source.name} are not in the model and are "
                f"left out; {absent:,} of the model's are not there and count as empty"
            )
        entries = source if isinstance(source, Entries) else source.entries(self.world, False)
        entries.keep_columns(ids, places)
        return entries

    def _solved_users(self, a: SparseMatrix, source: Entries | Table) -> dict[str, Array]:
        """The arrays of the owned rows. Any features are those that the model has for their ids."""
        fitted = self.fitted
        assert isinstance(fitted.family, Recommender)
        users = fitted.rows.rows(np.full(len(a.rows.owned), -1))
        if source.ids[0] is not None and "priors" in users:
            places = fitted.rows.index.find(source.ids[0][a.rows.owned])
            users["priors"] = fitted.priors_of(0, places)
        elif "priors" in users:
            users["priors"][:] = fitted.blank_prior(0)
        items = fitted.side(1).rows(a.columns.owned)
        solved = fitted.family.solve_rows(a, fitted.numbers.get("mean", 0), users, items)
        return {name: array for name, array in solved.items() if name != "priors"}

    def transform(
        self, data: object, reading: Mapping[str, object], warn: Callable[[str], None]
    ) -> tuple[Side, bool]:
        """The rows of `data` with their factors, on every rank; and whether they had labels."""
        columns = self.fitted.side(1)
        family = self.family(reading)
        if self.fitted.is_recommender:  # each user is solved where all their entries are
            family = replace(family, grid=f"{self.world.size}x1")
        source = read_source(self.world, self.pool, data, family, **self.usual)
        source = self._with_model_columns(source, warn)
        with laid_out(self.world, self.device, source, family) as problem:
            a = problem.data.matrix
            if family.scale:
                self.rescale(problem.data.sparse, columns)
            if self.fitted.is_recommender:
                arrays = self._solved_users(problem.data.sparse, source)
            else:
                h = Factor(a.columns, family.k, a.dtype)
                h.values[:] = columns.factors[a.columns.owned]
                arrays = {"factors": family.fold_in(problem.data, h).values}
        owned = a.rows.owned
        rows = Side.from_owned(source.labels_of(0, owned), arrays, owned, a.shape[0])
        return rows.gathered(self.world) if self.world.size > 1 else rows, source.ids[0] is not None
