"""Every option of a fit, declared once. Flags, TOML keys and estimators' parameters follow this.

This module imports nothing heavy, so that `--help` is quick.
"""

import difflib
import math
import numbers
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gridfactor.errors import InputError

Options = dict[str, Any]

IMPLICIT, EXPLICIT = "implicit ALS", "explicit ALS"
NMF, KL, MASKED, SYMNMF, SVD = "NMF", "KL NMF", "masked NMF", "SymNMF", "SVD"
JOINT, TREE, NTF = "JointNMF", "hierarchical NMF", "NTF"
ALS = (IMPLICIT, EXPLICIT)
RECOMMENDERS = (*ALS, MASKED)
STARTABLE = (*ALS, NMF, KL, MASKED, SYMNMF, SVD)
MATRICES = (*STARTABLE, JOINT, TREE)
EVERY = (*MATRICES, NTF)
READING = "columns", "header", "dataset", "layout", "missing", "shape", "encoding"
RUNNING = "checkpoint", "checkpoint_every", "time_limit"
_CPU_ONLY = ("solver", "cholesky"), ("solver", "bpp"), ("sketch", "sample")
MODELS = {
    "als": ALS,
    "nmf": (NMF, KL, MASKED),
    "symnmf": (SYMNMF,),
    "svd": (SVD,),
    "jointnmf": (JOINT,),
    "hiernmf": (TREE,),
    "ntf": (NTF,),
}


@dataclass(frozen=True)
class Kind:
    """The values that an option takes. `convert` raises ValueError or TypeError on others."""

    describe: str
    metavar: str
    convert: Callable[[Any], Any]


def require(condition: bool, value: Any) -> Any:
    """`value`, for a `Kind` that takes it only on this condition."""
    if not condition:
        raise ValueError
    return value


def integer(least: int, most: int | None = None) -> Kind:
    """Whole numbers in a range."""

    def convert(value: Any) -> int:
        number = int(
            require(isinstance(value, str | numbers.Integral) and type(value) is not bool, value)
        )
        return int(require(least <= number <= (2**63 - 1 if most is None else most), number))

    return Kind(
        f"an integer from {least} to {most}" if most else f"an integer ≥ {least}", "N", convert
    )


def real(least: float = -math.inf, most: float = math.inf, above: bool = False) -> Kind:
    """Finite numbers in a range, which with `above` leaves out its lower end."""

    def convert(value: Any) -> float:
        number = float(require(type(value) is not bool, value))
        inside = math.isfinite(number) and least <= number <= most
        return float(require(inside and not (above and number == least), number))

    low = f" {'>' if above else '≥'} {least:g}" if math.isfinite(least) else ""
    return Kind(
        f"a number{low}" + (f" and ≤ {most:g}" if math.isfinite(most) else ""), "X", convert
    )


def choice(*words: str) -> Kind:
    """One of some words. A NumPy type stands for its name."""

    def convert(value: Any) -> str:
        word = getattr(value, "__name__", str(value))
        return str(require(word in words, word))

    return Kind(" or ".join(words), "|".join(words), convert)


def _grid(value: Any) -> str:
    text = value if isinstance(value, str) else "x".join(map(str, value))
    return str(require(bool(re.fullmatch(r"[1-9]\d*x[1-9]\d*", text.lower())), text.lower()))


def _columns(value: Any) -> list[str]:
    names = [str(name).strip() for name in (value.split(",") if isinstance(value, str) else value)]
    return list(require(len(names) in (2, 3), names))


def _encoding(value: Any) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise ValueError from None
    return str(value)


def _path(value: Any) -> str:
    path = os.fspath(value)
    return str(require(isinstance(path, str) and path != "", path))


def _duration(value: Any) -> float:
    if clock := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):([0-5]\d)", str(value)):
        days, hours, minutes, seconds = map(int, clock.groups("0"))
        value = ((24 * days + hours) * 60 + minutes) * 60 + seconds
    return float(real(0, above=True).convert(value))


def pair(text: str) -> tuple[int, int]:
    """The two numbers of a grid or a shape."""
    rows, columns = map(int, text.split("x"))
    return rows, columns


FLAG = Kind("true or false", "", lambda value: bool(require(value in (True, False), value)))
GRID = Kind("rows x columns, such as 2x3", "RxC", _grid)
DEVICE = choice("cpu", "cuda")
TEXT = Kind("text", "NAME", lambda value: require(isinstance(value, str), value))


@dataclass(frozen=True)
class Option:
    """`defaults` names the models that take the option. None is described by `automatic`.

    `needs` is another option, and the values that it must have one of, if any are listed.
    """

    name: str
    kind: Kind
    defaults: Mapping[str, Any]
    help: str
    automatic: str = ""
    needs: tuple[str, ...] | None = None

    @property
    def parameter(self) -> str:
        """The estimators' name for the option."""
        renamed = {"k": "n_components", "seed": "random_state", "threads": "n_threads"}
        return renamed.get(self.name, self.name)

    @property
    def flag(self) -> str:
        """The command line's name for the option."""
        return "-k" if self.name == "k" else "--" + self.name.replace("_", "-")


def _for(models: tuple[str, ...], default: Any) -> dict[str, Any]:
    return dict.fromkeys(models, default)


# fmt: off
OPTIONS = (
    Option("k", integer(1, 4096),
           _for((NMF, KL, MASKED, SVD, NTF), 16) | _for((SYMNMF, JOINT), 8)
           | {IMPLICIT: 64, EXPLICIT: 32},
           "Width of the factors."),
    Option("k", integer(2, 1024), {TREE: 8}, "Leaves of the tree."),
    Option("feedback", choice("implicit", "explicit"), {IMPLICIT: "implicit", EXPLICIT: "explicit"},
           "Implicit: values are strengths, such as plays, and absent cells count as no interest. "
           "Explicit: values are ratings, and absent cells are unknown."),
    Option("loss", choice("frobenius", "kl"), {NMF: "frobenius", KL: "kl"},
           "Squared error, or for counts the Kullback-Leibler divergence."),
    Option("loss", choice("frobenius"), {MASKED: "frobenius"}, "Squared error."),
    Option("masked", FLAG, {NMF: False, KL: False, MASKED: True},
           "Fit only the known cells: those stored, or in a dense matrix those that are not NaN."),
    Option("hypergraph", FLAG, {SYMNMF: False},
           "The input is (vertex, hyperedge[, weight]), or an incidence matrix."),
    Option("reg", real(0), {IMPLICIT: None},
           "Weight of the penalty on the factors' squares.", "from the data"),
    Option("reg", real(0), {EXPLICIT: None},
           "Weight of the penalty on the factors' squares.", "1.25 standard deviations"),
    Option("reg", real(0), _for((NMF, KL, NTF), 0.0),
           "Weight of the penalty on the factors' squares."),
    Option("reg", real(0), {MASKED: None},
           "Weight of the penalty on the factors' squares.", "0.15 standard deviations"),
    Option("reg", real(0, above=True), {SYMNMF: None},
           "Weight of the penalty that pulls W and H together (gamma).", "the largest entry",
           ("solver", "hals", "bpp")),
    Option("reg_exponent", real(0, 2), {IMPLICIT: 0.0, EXPLICIT: 0.5, MASKED: 1.0},
           "A row's penalty is scaled by its number of entries to this power."),
    Option("alpha", real(0), {IMPLICIT: None},
           "How fast confidence grows with the value.", "from the data"),
    Option("alpha", real(0, above=True), {JOINT: None},
           "Weight of the graph's error against the features'.",
           "the features' squared norm over the graph's"),
    Option("confidence", choice("linear", "log"), {IMPLICIT: "linear"},
           "Confidence is 1 + alpha·|r|, or 1 + alpha·log(1 + |r|/epsilon)."),
    Option("epsilon", real(0, above=True), {IMPLICIT: 1.0},
           "Scale of the values in log confidence.", needs=("confidence", "log")),
    Option("biases", FLAG, {EXPLICIT: True}, "Fit a bias for each row and column."),
    Option("l1", real(0), _for((*MODELS["nmf"], NTF), 0.0),
           "Weight of the penalty on the factors' sums."),
    Option("start", choice("nndsvd", "random"), _for((NMF, KL), "nndsvd"),
           "How the factors start."),
    Option("normalize", choice("degree", "none"), _for((SYMNMF, JOINT), "degree"),
           "Degree: scale the graph on both sides by 1/sqrt(degree + mean degree)."),
    Option("solver", choice("cg", "cholesky"), _for(ALS, "cg"),
           "A few conjugate gradient steps for each row, or its exact solution."),
    Option("solver", choice("hals", "bpp", "mu", "admm"), _for((NMF, NTF), "hals"),
           "The update rule: coordinate descent, exact pivoting, multiplicative, or ADMM."),
    Option("solver", choice("mu"), {KL: "mu"}, "The update rule."),
    Option("solver", choice("hals"), {MASKED: "hals"}, "The update rule."),
    Option("solver", choice("hals", "bpp", "gauss-newton"), {SYMNMF: "hals"}, "The update rule."),
    Option("solver", choice("hals", "bpp"), _for((JOINT, TREE), "hals"), "The update rule."),
    Option("solver", choice("randomized"), {SVD: "randomized"}, "The method."),
    Option("cg_steps", integer(1), _for(ALS, None),
           "Steps for each row in a half-step.", "3, and later 1 on the side with longer rows",
           needs=("solver", "cg")),
    Option("cg_steps", integer(1), {SYMNMF: 5},
           "Conjugate gradient steps in each iteration.", needs=("solver", "gauss-newton")),
    Option("sketch", choice("none", "compress", "sample", "auto"), {SYMNMF: "none"},
           "Iterate first on a compressed matrix (if dense) or on sampled rows (if sparse)."),
    Option("sketch", choice("none", "compress", "auto"), {NMF: "none"},
           "Iterate first on a compressed matrix (if dense)."),
    Option("restarts", integer(1), _for((SYMNMF, JOINT), 1),
           "Fit from this many seeds in a row, and keep the best objective."),
    Option("max_iter", integer(1),
           _for(ALS, 15) | _for((*MODELS["nmf"], NTF), 200) | {SYMNMF: 500, JOINT: 500, SVD: 100},
           "Most iterations."),
    Option("max_iter", integer(1), {TREE: 200}, "Most iterations for each split."),
    Option("tol", real(0), _for(EVERY, None) | _for(RECOMMENDERS, 1e-3),
           "Stop when the relative gain in the objective is under this; 0 runs every iteration.",
           "by the model's own rule"),
    Option("dtype", choice("float32", "float64"), _for(EVERY, "float32"),
           "Precision of the matrix and the factors."),
    Option("seed", integer(0), _for(EVERY, 0), "Seed of the starting factors."),
    Option("columns", Kind("two or three names or positions", "ROW,COL[,VALUE]", _columns),
           _for(MATRICES, None),
           "Which columns hold the ids and the value, by name or counted from 0.",
           "by their names, or the first"),
    Option("header", FLAG, _for(MATRICES, None),
           "Whether the first line of delimited text names the columns.", "by its contents"),
    Option("dataset", TEXT, _for(EVERY, None),
           "The matrix to read, where the input holds several.", "the only one, or X"),
    Option("layout", choice("table", "planc", "libsvm", "metis"), _for(MATRICES, None),
           "The input is a dense table, or in this format.", "by its contents"),
    Option("layout", choice("planc"), {NTF: None}, "The file is PLANC's.", "by its contents"),
    Option("missing", real(), _for(RECOMMENDERS, None),
           "The value that marks an unknown cell of a dense matrix.", "none"),
    Option("shape", GRID, _for(MATRICES, None),
           "The size of a matrix in PLANC's files.", "from its entries", ("layout", "planc")),
    Option("encoding", Kind("the name of an encoding", "NAME", _encoding), _for(MATRICES, None),
           "The encoding of text, such as cp1252 or utf-16.", "utf-8"),
    Option("transpose", FLAG, _for(MATRICES, False),
           "Swap the input's rows and columns, and those of any further data."),
    Option("scale", choice("log", "tfidf"), _for((NMF, KL, SVD, JOINT, TREE), None),
           "Take log(1 + value), or tf-idf with rows as documents. New rows get the same.", "none"),
    Option("min_value", real(), _for(MATRICES, None),
           "Keep only entries that are at least this, after merging repeats.", "all"),
    Option("holdout", real(0, 0.9, above=True), _for(RECOMMENDERS, None),
           "Share of the entries to hold out. The fit is scored on them, and stops at its best.",
           "none"),
    Option("holdout_by", choice("random", "time"), _for(RECOMMENDERS, "random"),
           "Hold out entries at random, or the latest.", needs=("holdout",)),
    Option("time_column", Kind("a name or position", "NAME", str), _for(RECOMMENDERS, None),
           "The column of times: numbers or ISO dates.", "by its name", ("holdout_by", "time")),
    Option("init", Kind("a model file", "MODEL", os.fspath), _for(STARTABLE, None),
           "Start from an earlier model's factors, matching rows by id.", "none"),
    Option("keep_entries", FLAG, _for(RECOMMENDERS, True),
           "Store the training entries in the model."),
    Option("checkpoint", Kind("a path", "FILE", _path), _for(EVERY, None),
           "Keep the fit's state in this file, and go on from it if it is there.", "none"),
    Option("checkpoint_every", Kind("a number ≥ 0", "SECONDS", real(0).convert), _for(EVERY, 600.0),
           "Seconds between checkpoints; 0 is every iteration.", needs=("checkpoint",)),
    Option("time_limit", Kind("seconds, or [[days-]hours:]minutes:seconds", "TIME", _duration),
           _for(EVERY, None),
           "Write a checkpoint and stop before this much time has passed.", "none",
           ("checkpoint",)),
    Option("grid", GRID, _for(EVERY, None),
           "Shape of the grid of ranks.", "the cheapest"),
    Option("threads", integer(1, 1024), _for(EVERY, None),
           "Threads in each rank.", "its share of the cores"),
    Option("device", DEVICE, _for((*ALS, NMF, SYMNMF, SVD), "cpu"),
           "Where to iterate: on the cores, or with a GPU for each rank."),
    Option("device", choice("cpu"), _for((KL, MASKED), "cpu"), "Where to iterate."),
)
# fmt: on


def declared(*variants: str) -> dict[str, Option]:
    """The options that any of these models takes."""
    return {option.name: option for option in OPTIONS if set(variants) & set(option.defaults)}


def variant_of(model: str, options: Mapping[str, Any]) -> str:
    """The model, told apart from its kin by feedback, loss or mask."""
    if model not in MODELS:
        raise InputError(f"model must be {' or '.join(MODELS)}, not {model!r}")
    chosen = {
        MASKED: options.get("masked") in (True,),
        KL: options.get("loss") == "kl",
        EXPLICIT: options.get("feedback") == "explicit",
    }
    return next((v for v, yes in chosen.items() if yes and v in MODELS[model]), MODELS[model][0])


def converted(label: str, kind: Kind, value: Any) -> Any:
    """`value` as an option of this kind holds it."""
    try:
        return kind.convert(value)
    except ValueError, TypeError, OverflowError:
        raise InputError(f"{label} must be {kind.describe}, not {value!r}") from None


def resolve(
    model: str, given: Mapping[str, Any], spell: Callable[[Option], str] = lambda o: o.name
) -> Options:
    """Check the options that were given, and add the others' defaults. None is not given.

    `spell` names an option in messages as the user wrote it.
    """
    given = {name: value for name, value in given.items() if value is not None}
    variant = variant_of(model, given)
    known, anywhere = declared(variant), {option.name: option for option in OPTIONS}
    options = {name: option.defaults[variant] for name, option in known.items()}
    for name, value in given.items():
        if name in known:
            varies = (
                len({option.kind.describe for option in OPTIONS if option.name == name != "k"}) > 1
            )
            options[name] = converted(
                spell(known[name]) + f" of {variant}" * varies, known[name].kind, value
            )
        elif name in anywhere:
            raise InputError(f"{spell(anywhere[name])} does not apply to {variant}")
        else:
            near = difflib.get_close_matches(name, known, 1)
            raise InputError(
                f"unknown option {name!r}" + "".join(f"; did you mean {n!r}?" for n in near)
            )
    for name, option in known.items():
        other, *needed = option.needs or (name,)
        if option.needs and (options[other] is None or (needed and options[other] not in needed)):
            if name in given:
                setting = f"{spell(known[other])} {' or '.join(needed)}".strip()
                raise InputError(f"{spell(option)} applies only with {setting}")
            options[name] = None
    if options.get("sketch") == "sample" and (
        options["hypergraph"] or options["solver"] == "gauss-newton"
    ):
        other = "a hypergraph" if options["hypergraph"] else "the solver gauss-newton"
        raise InputError(f"the sketch 'sample' does not work with {other}")
    for name, value in _CPU_ONLY if options.get("device") == "cuda" else ():
        if options.get(name) == value:
            raise InputError(
                f"{spell(known[name])} {value} works only with {spell(known['device'])} cpu"
            )
    if options.get("init") is not None and "start" in options:
        if given.get("start", default := known["start"].defaults[variant]) != default:
            raise InputError(f"{spell(known['start'])} does not apply with {spell(known['init'])}")
        options["start"] = None
    return options


def check_further(reading: Mapping[str, Any]) -> None:
    """Refuse options that are not for reading further data."""
    if unknown := set(reading) - {*READING, "min_value", "transpose"}:
        raise InputError(f"unknown option {min(unknown)!r}")


def of_model(model: str, used: Mapping[str, Any]) -> Options:
    """A fitted model's options, for further work on it: without those of its run and its input."""
    passing = {"grid", "threads", "init", *READING}
    passing |= {"holdout", "holdout_by", "time_column"}
    return resolve(model, {name: value for name, value in used.items() if name not in passing})


def _side(value: Any) -> int:
    return (
        ("rows", "columns").index(value)
        if value in ("rows", "columns")
        else int(integer(0).convert(value))
    )


SIDE = Kind("rows, columns, or the number of a tensor's mode", "rows|columns|MODE", _side)


def side_number(side: str | int) -> int:
    """0 for "rows", 1 for "columns", and for a tensor also a mode's own number."""
    return int(converted("side", SIDE, side))
