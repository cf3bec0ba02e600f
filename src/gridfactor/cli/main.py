"""The `gridfactor` command, and what happens when it fails."""

import atexit
import contextlib
import gc
import os
import signal
import sys
import time
import traceback
from typing import TYPE_CHECKING, NoReturn

import click

from gridfactor.cli import (
    cluster,
    convert,
    fit,
    generate,
    info,
    rank,
    split,
    streams,
    tune,
    update,
    use,
)
from gridfactor.errors import GridfactorError, InputError, Stopped
from gridfactor.grid import launch, ulimit
from gridfactor.version import VERSION

if TYPE_CHECKING:
    from gridfactor.grid.group import Comm

_OUT_OF_MEMORY = "gridfactor: error: out of memory"


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, prog_name="gridfactor")
def cli() -> None:
    """Factorise large matrices, in one process or on a grid of MPI ranks.

    \b
    Examples:
      gridfactor als plays.csv -k 64 -o model.h5
      mpiexec -n 4 gridfactor nmf images.npy -k 32 -o model.h5
      srun gridfactor run job.toml
      gridfactor recommend model.h5 --user 7

    Exit status: 0 done, 2 bad input or options, 75 stopped with a checkpoint, 1 anything else.
    """


for command in (
    *fit.COMMANDS,
    *rank.COMMANDS,
    *use.COMMANDS,
    update.update,
    update.forget,
    split.split,
    tune.tune,
    convert.convert,
    generate.generate,
    info.info,
    cluster.doctor,
    cluster.plan,
):
    cli.add_command(command)


def _fail_once(message: str, status: int, comm: Comm = None) -> NoReturn:
    """Report on rank 0 an error that every rank has met. The others wait until it has."""
    if launch.rank() == 0:
        kind = "" if status == Stopped.exit_status else "error: "
        click.echo(f"gridfactor: {kind}{message}", err=True)
    if comm:
        comm.Barrier()
    elif launch.rank() > 0:
        time.sleep(1)
    sys.exit(status)


def _fail_together(message: str, status: int) -> NoReturn:
    """`_fail_once`, with the ranks joined if they can be."""
    # A launcher may end the others as soon as one has exited.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    comm = None
    with contextlib.suppress(InputError):
        comm = launch.connect()
    _fail_once(message, status, comm)


def _fail_alone(message: str, status: int) -> NoReturn:
    """Report an error that the other ranks may know nothing of, and end them too."""
    click.echo(message, err=True)
    launch.abort(status)
    sys.exit(status)


def _explained(error: BaseException) -> str:
    """What to say of an error that no command expects."""
    if isinstance(error, click.Abort):  # click's name for an EOFError as well as an interrupt
        error = error.__cause__ or error
    if isinstance(error, KeyboardInterrupt):
        return "gridfactor: interrupted"
    if limit := ulimit.reached():  # libraries then raise all kinds of errors
        detail = str(error).strip().partition("\n")[0]
        return f"{_OUT_OF_MEMORY} under {limit} ({type(error).__name__}: {detail})"
    if isinstance(error, MemoryError):
        return f"{_OUT_OF_MEMORY}. {error}"
    return "".join(traceback.format_exception(error))


def _run() -> int:
    """Run the command to the end of its output, and give the exit status."""
    status = 0
    try:
        cli.main(prog_name="gridfactor", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        status = 2
    sys.stdout.flush()
    return status


def main() -> None:
    """Run the command line and exit."""
    # Each thread calls BLAS by itself, so its own pool would only be started to sit idle.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Seeking cycles among the libraries' objects, at import and at exit, slows small jobs.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, removing partial files
    streams.install()
    try:
        if {"-h", "--help", "--version"}.isdisjoint(sys.argv):
            ulimit.prepare(last_words=f"{_OUT_OF_MEMORY}, it seems: a library aborted")
    except InputError as error:
        _fail_once(str(error), error.exit_status)  # there may be no room to start MPI
    try:
        status = _run()
    except click.ClickException as error:
        _fail_together(error.format_message(), 2)
    except GridfactorError as error:
        _fail_together(str(error), error.exit_status)
    except streams.StdoutError as error:
        if isinstance(error.__cause__, BrokenPipeError):  # a reader such as `head` has had enough
            launch.abort(1)
            sys.exit(1)
        _fail_alone(f"gridfactor: error: {error}", 1)
    except SystemExit:
        raise
    except BaseException as error:  # a panic in polars is no Exception
        _fail_alone(_explained(error), 1)
    if status:
        sys.exit(status)
