"""Tabulate and plot the models that scaling.sbatch left in a folder. Needs the extra [plot]."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
from matplotlib.figure import Figure


def timing(path: Path) -> tuple[int, float]:
    """A fit's ranks, and the median seconds of its iterations."""
    with h5py.File(path, locking=False) as file:
        return json.loads(file.attrs["summary"])["ranks"], np.median(file["history/seconds"])


def main(folder: Path) -> None:
    figure = Figure((8, 3.2), layout="constrained")
    print("study,ranks,seconds,efficiency")
    for axes, study in zip(figure.subplots(1, 2), ("strong", "weak"), strict=True):
        ranks, seconds = np.array(sorted(map(timing, folder.glob(f"{study}-*.h5")))).T
        ideal = seconds[0] / ranks ** (study == "strong")
        for row in zip(ranks, seconds, ideal / seconds, strict=True):
            print("{},{:.0f},{:.4g},{:.2f}".format(study, *row))
        axes.plot(ranks, seconds, "o-", label="measured")
        axes.plot(ranks, ideal, "--", color="gray", label="ideal")
        axes.set_xscale("log", base=2)
        axes.set_xticks(ranks, [f"{count:.0f}" for count in ranks])
        axes.set(title=f"{study} scaling", xlabel="ranks", ylabel="seconds an iteration")
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
    figure.savefig(folder / "scaling.png", dpi=120)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
