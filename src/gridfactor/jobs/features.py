"""Reading the features of users and items, and matching them by id."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import scipy.sparse

from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import EmptyInput, InputError
from gridfactor.families import Family
from gridfactor.grid.group import Group
from gridfactor.io.files import as_text_files
from gridfactor.io.objects import is_frame
from gridfactor.io.read import is_path
from gridfactor.io.selections import as_frame, head_of
from gridfactor.io.text.columns import is_entry_name, is_word
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.problem import Asked, read_entries
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.features import Features
from gridfactor.matrix.ids import Index, is_no_match, no_match
from gridfactor.matrix.source import Entries
from gridfactor.options.kinds import IN_MEMORY
from gridfactor.options.shared import Inputs, Options

MOST_FEATURES = 10_000  # every rank factorises a square matrix of their number


@dataclass(frozen=True, kw_only=True)
class _Reading(Options):
    inputs = Inputs(is_signed=True, frames_list_entries=True)


@dataclass(frozen=True)
class FeatureTable:
    """Whole on every rank. Once it is `joined`, row i of the matrix has the row places[i]."""

    name: str
    ids: Array | None
    names: Array
    table: scipy.sparse.csr_array
    places: Array | None = None

    def of(self, rows: Array) -> Features:
        """The features of these rows of the matrix."""
        assert self.places is not None
        return Features.of(self.table, self.places[rows])

    def describe(self) -> str:
        """How many features there are, and the first few."""
        first = ", ".join(repr(name) for name in self.names[:4].tolist())
        return f"{len(self.names):,} from {self.name}, such as {first}"

    def fingerprint(self) -> str:
        """Tells the features from others, whatever the order of their file."""
        assert self.places is not None
        known = self.table[self.places[self.places >= 0]]
        parts = self.places >= 0, np.diff(known.indptr), known.indices, known.data
        return hashlib.sha256(b"".join(np.float64(part).tobytes() for part in parts)).hexdigest()


def _is_list(data: object) -> bool | None:
    """Whether the second column names features, if the data has columns to be seen."""
    data = as_frame(data)
    try:
        head = head_of(data) if is_path(data) or is_frame(data) else {}
    except InputError:  # it is not text
        return None
    if len(head) < 2:
        return None
    _, second, *others = head
    sample = [str(value) for value in head[second]] or [second]
    words = [text for text in sample if is_word(text) and text.lower() not in ("true", "false")]
    if second.lower() != "feature" and 2 * len(words) <= len(sample):
        return False
    if others[1:] or any(is_word(name) and not is_entry_name(name) for name in others):
        raise InputError(f"{second!r} has the names of features, so {others[-1]!r} cannot be one")
    return True


def _table_or_list(
    world: Group, pool: ThreadPool, data: object, encoding: str | None, **asked: Unpack[Asked]
) -> Entries:
    options = _Reading(dtype="float64")
    asked["usual_encoding"] = encoding
    with world.agree():
        is_list = _is_list(*as_text_files(encoding, data) if is_path(data) else [data])
    if world.any(is_list) or not world.any(is_list is False):
        return read_entries(world, pool, data, options, **asked)
    table = read_entries(world, pool, data, replace(options, layout="table"), **asked)
    if "repeated" in table.read_as:
        raise InputError(
            f"{table.name} has an id twice. If its second column has codes, name that 'feature'"
        )
    return table


def read_features(
    world: Group, pool: ThreadPool, data: object, known: Index, encoding: str | None
) -> FeatureTable:
    """The features of things whose ids are like the known ones. Collective."""
    try:
        entries = _table_or_list(world, pool, data, encoding, known=(known, None))
    except InputError as error:
        cause = re.split(r"(?:\. Choose with|: only als) ", str(error))[0]  # less flags for a fit
        raise type(error)(
            f"{cause}. Features must be a table of numbers by id, or a list of (id, feature[, "
            "value]); `convert` can choose such columns from a file"
        ) from None
    if entries.shape[1] > MOST_FEATURES:
        raise InputError(
            f"{entries.name} has {entries.shape[1]:,} features, and the limit is "
            f"{MOST_FEATURES:,}: leave out the rarest"
        )
    rows, columns, values = map(np.concatenate, zip(*entries.whole(world).batches, strict=True))
    table = scipy.sparse.csr_array((values, (rows, columns)), entries.shape)
    return FeatureTable(entries.name, entries.ids[0], entries.labels(1), table)


def _extend(source: Entries, side: int, labels: Array) -> Array:
    """Give `source` an empty row or column for each label that it lacks. Returns their numbers."""
    ids, moved, numbers = Index(source.labels(side)).with_others(labels, sort=source.listed)
    other = source.labels(1 - side), np.arange(source.shape[1 - side], dtype=np.int32)
    of_rows, of_columns = (other, (ids, moved)) if side else ((ids, moved), other)
    source.rename((of_rows[0], of_columns[0]), of_rows[1], of_columns[1])
    return numbers


def _joined(source: Entries, side: int, features: FeatureTable) -> FeatureTable:
    """The features matched to `source`, which gains the ids that only they have."""
    known = Index(source.labels(side))
    size = source.shape[side]
    count = features.table.shape[0]
    if features.ids is None:
        if source.listed or count != size:
            raise InputError(
                f"{features.name} has no first column or index of distinct ids, so it suits only a "
                f"matrix with {count:,} {('rows', 'columns')[side]}"
            )
        return replace(features, places=np.arange(size))
    matched = int((known.find(features.ids) >= 0).sum())
    if matched == 0 or is_no_match(matched, count, size):
        raise no_match(features.name, "ids", features.ids, known.ids, matched)
    rows = _extend(source, side, features.ids)
    places = np.full(source.shape[side], -1)
    places[rows] = np.arange(count)
    return replace(features, places=places)


def features_for(
    world: Group, pool: ThreadPool, source: Entries, family: Family, given: tuple[object, object]
) -> dict[int, FeatureTable]:
    """By side, the features that the options name, or that are `given` in memory. Collective."""
    found = {}
    for side, name in enumerate(family.feature_inputs):
        if name is not None:
            data = given[side] if name == IN_MEMORY else name
            if data is None or (isinstance(data, str) and data == IN_MEMORY):
                noun = ("user", "item")[side]
                raise InputError(f"the {noun} features were not in a file: give them again")
            known = Index(source.labels(side))
            with world.clock("read"):
                features = read_features(world, pool, data, known, family.encoding)
            found[side] = _joined(source, side, features)
    return found


def further_priors(
    use: OpenModel, new: Entries, side: int, data: object, warn: Callable[[str], None]
) -> tuple[Array, Array]:
    """The numbers in `new` of the ids in further features, and their prior means. Collective."""
    fitted = use.fitted
    noun = ("user", "item")[side]
    if side not in fitted.features:
        raise InputError(f"the model was fitted without {noun} features, so it cannot take more")
    names, weights = fitted.features[side]
    try:
        features = read_features(use.world, use.pool, data, fitted.side(side).index, None)
    except EmptyInput:
        return np.empty(0, np.int32), weights[:0]
    if features.ids is None:
        raise InputError(f"{features.name} has no ids: give it a first column or an index of them")
    places = Index(names).find(features.names)
    if is_no_match(matched := int((places >= 0).sum()), len(places), len(names)):
        raise no_match(features.name, "features", features.names, names, matched)
    if matched < len(places):
        warn(f"passed over {len(places) - matched:,} {noun} features, which the fit did not have")
    means = features.table[:, places >= 0] @ weights[places[places >= 0]] + weights[-1]
    return _extend(new, side, features.ids), means
