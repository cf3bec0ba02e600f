"""Searching for ALS options on held-out entries."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gridfactor.analysis import holdout
from gridfactor.grid.group import Group
from gridfactor.grid.placement import open_device
from gridfactor.io.root import written_by_root
from gridfactor.jobs.options import Options
from gridfactor.jobs.problem import laid_out, read_entries, require_entries
from gridfactor.jobs.recipes import recipe_for, rounded
from gridfactor.jobs.session import session
from gridfactor.models.loop import iterate

_STRIDES = 2.5, 1.5  # factors by which an option is moved, first coarsely
_FURTHEST = 6  # strides in one direction

Trial = dict[str, Any]


def _climb(
    attempt: Callable[[Options], Trial],
    better: Callable[[Trial, Trial], bool],
    point: Options,
    free: Sequence[str],
) -> None:
    """Scale the free options, alone and together, for as long as the score improves."""
    best = attempt(point)
    moves = [[name] for name in free] + [list(free)] * (len(free) > 1)
    for stride, names, sign in itertools.product(_STRIDES, moves, (1, -1)):
        for _ in range(_FURTHEST):
            here = {name: best[name] for name in (*point, *free)}
            trial = attempt(here | {name: rounded(best[name] * stride**sign) for name in names})
            if not better(trial, best):
                break
            best = trial


def tune(
    data: Any,
    options: Options,
    lists: Mapping[str, Sequence[Any]],
    comm: Any = None,
    on_trial: Callable[[Trial], None] = lambda _: None,
) -> dict[str, Any]:
    """The best k, reg and alpha, with its score and all the trials. Collective.

    Every combination in `lists` is tried. reg and alpha are searched, from their defaults, where
    they are not listed. The input is read and laid out once.
    """
    recipe = recipe_for("als", options)
    searched = [name for name in ("k", "reg", "alpha") if name in options]
    trials: dict[str, Trial] = {}
    with (
        session(comm, options["threads"]) as (world, pool),
        open_device(world, pool, options["device"]) as device,
    ):
        source = read_entries(world, pool, data, recipe, options, leaves_ids_spread=True)
        kept, held_out = holdout.split(
            world, source, options["holdout"], options["holdout_by"], options["seed"]
        )
        source.batches.clear()
        with laid_out(world, device, kept, recipe, options | {"k": max(lists["k"])}) as problem:
            require_entries(problem)
            a: Any = problem.matrix
            validator = holdout.Validator(a, held_out, recipe.merge(options), recipe.ratings)

            def attempt(point: Options) -> Trial:
                used = options | point
                if (key := str([used[name] for name in searched])) not in trials:
                    model = next(recipe.build(a, used, None))
                    iterate(model, used["max_iter"], used["tol"])
                    key = str([used[name] for name in searched])
                    trials[key] = {name: used[name] for name in searched}
                    trials[key]["score"] = validator.score(model.solution())
                    on_trial(trials[key] | {"metric": validator.metric})
                return trials[key]

            def better(one: Trial, other: Trial) -> bool:
                return validator.best_of([other["score"], one["score"]]) == 1

            free = [name for name in searched if name not in lists]
            for values in itertools.product(*lists.values()):
                _climb(attempt, better, dict(zip(lists, values, strict=True)), free)
    found = list(trials.values())
    best = found[validator.best_of([trial["score"] for trial in found])]
    return best | {"metric": validator.metric, "trials": found}


def write_config(world: Group, path: str, config: dict[str, Any], comment: str) -> None:
    """Write a file for `config.read_config`. JSON spells these values as TOML does. Collective."""
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in config.items()]
    with written_by_root(world, path, lambda name: name.open("w", encoding="utf-8")) as write:
        write(lambda file: file.writelines([f"# {comment}\n", *lines]))
