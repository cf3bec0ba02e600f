"""Searching for a recommender's options on held-out entries."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from gridfactor.analysis import holdout
from gridfactor.families.base import rounded
from gridfactor.grid.group import Comm, Group
from gridfactor.grid.placement import open_device
from gridfactor.io.root import written_by_root
from gridfactor.jobs.problem import laid_out, merge_of, read_training, require_entries
from gridfactor.jobs.searches import Search
from gridfactor.jobs.session import session
from gridfactor.matrix.source import Entries
from gridfactor.models.loop import iterate

_STRIDES = 2.5, 1.5  # factors by which an option is moved, first coarsely
_FURTHEST = 6  # strides in one direction

type Point = dict[str, object]
"""Values of the options that are searched, and of those that a fit took from the data."""


@dataclass(frozen=True)
class Trial:
    """One fit, and its score on the held-out entries."""

    point: Point
    metric: str
    score: float

    def as_row(self) -> Point:
        """The options and the score."""
        return self.point | {"score": self.score}


type Attempt = Callable[[Point], Trial]
type IsBetter = Callable[[Trial, Trial], bool]


def _choose(
    attempt: Attempt, better: IsBetter, point: Point, choices: Mapping[str, Sequence[float]]
) -> Trial:
    """Try each option's choices in turn, leaving those that follow from them to the data."""
    best = attempt(point)
    for name, values in choices.items():
        for value in values:
            if value != best.point[name] and better(trial := attempt(point | {name: value}), best):
                best = trial
        point = point | {name: best.point[name]}
    return best


def _climb(attempt: Attempt, better: IsBetter, best: Trial, free: Sequence[str]) -> None:
    """Scale the free options, alone and together, for as long as the score improves."""
    moves = [[name] for name in free] + ([list(free)] if len(free) > 1 else [])
    for stride, names, sign in itertools.product(_STRIDES, moves, (1, -1)):
        for _ in range(_FURTHEST):
            moved = {name: rounded(cast(float, best.point[name]) * stride**sign) for name in names}
            trial = attempt(best.point | moved)
            if not better(trial, best):
                break
            best = trial


def tune(
    data: object,
    search: Search,
    comm: Comm = None,
    on_trial: Callable[[Trial], None] = lambda _: None,
    given_features: tuple[object, object] = (None, None),
) -> tuple[Trial, list[Trial]]:
    """The best trial, and all of them. Collective.

    Every combination of the listed values is tried. The other options are searched, from their
    defaults, which are then the first trial. The input is read and laid out once.
    """
    family = search.family
    trials: list[Trial] = []
    with (
        session(comm, family.threads) as (world, pool),
        open_device(world, pool, family.device) as device,
    ):
        source, features = read_training(
            world, pool, data, family, given_features, leaves_ids_spread=True
        )
        assert isinstance(source, Entries)
        training, held_out = holdout.split(world, source, family)
        source.batches.clear()
        widest = replace(family, k=int(max(search.lists["k"])))
        with laid_out(world, device, training, widest, features) as problem:
            require_entries(problem)
            validator = holdout.Validator(
                problem.data.sparse, problem.training_entries(), held_out, family, merge_of(family)
            )

            def attempt(point: Point) -> Trial:
                if tried := [trial for trial in trials if trial.point == point]:
                    return tried[0]
                used, model = family.with_values(point).build(problem.data)
                model.start(used.seed, None)
                iterate(model, used.max_iter, used.tol)
                settled = [name for name, v in used.values().items() if v != getattr(family, name)]
                point = {name: getattr(used, name) for name in (*search.names, *settled)}
                trials.append(Trial(point, validator.metric, validator.score(model.solution())))
                on_trial(trials[-1])
                return trials[-1]

            def better(one: Trial, other: Trial) -> bool:
                return validator.best_of([other.score, one.score]) == 1

            free = [name for name in family.searched if name not in search.lists]
            choices = {name: v for name, v in family.tried.items() if name not in search.lists}
            if len(free) < len(family.searched):  # a value that is given suits one form alone
                choices = {}
            for values in itertools.product(*map(dict.fromkeys, search.lists.values())):
                listed: Point = dict(zip(search.lists, values, strict=True))
                _climb(attempt, better, _choose(attempt, better, listed, choices), free)
    return trials[validator.best_of([trial.score for trial in trials])], trials


def write_config(world: Group, path: str, config: Mapping[str, object], comment: str) -> None:
    """Write a file for `config.read_config`. JSON spells these values as TOML does. Collective."""
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in config.items()]
    with written_by_root(world, path, lambda name: name.open("w", encoding="utf-8")) as write:
        write(lambda file: file.writelines([f"# {comment}\n", *lines]))
