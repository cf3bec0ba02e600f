"""The `gridfactor` command, and what happens when it fails."""

import atexit
import contextlib
import gc
import os
import signal
import sys
import time
import traceback
from typing import NoReturn

import click

from gridfactor.cli import cluster, convert, fit, generate, info, tune, update, use
from gridfactor.errors import GridfactorError, InputError, Stopped
from gridfactor.grid import launch
from gridfactor.version import VERSION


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
    *use.COMMANDS,
    update.update,
    tune.tune,
    convert.convert,
    generate.generate,
    info.info,
    cluster.doctor,
    cluster.plan,
):
    cli.add_command(command)


def _fail_together(message: str, status: int) -> NoReturn:
    """Report an error that every rank has met, once."""
    # A launcher may end the others as soon as one has exited.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    rank, comm = launch.launched()[0], None
    with contextlib.suppress(InputError):
        comm = launch.connect()
    if (comm.Get_rank() if comm else rank) == 0:
        click.echo(f"gridfactor: {'error: ' * (status != Stopped.exit_status)}{message}", err=True)
    if comm:
        comm.Barrier()
    elif rank > 0:
        time.sleep(1)
    sys.exit(status)


def _fail_alone(message: str, status: int) -> NoReturn:
    """Report an error that the other ranks may know nothing of, and end them too."""
    click.echo(message, err=True)
    launch.abort(status)
    sys.exit(status)


def main() -> None:
    """Run the command line and exit."""
    # Each thread calls BLAS by itself, so its own pool would only be started to sit idle.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Seeking cycles among the libraries' objects, at import and at exit, slows small jobs.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, removing partial files
    if launch.launched()[0] > 0:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    try:
        cli.main(prog_name="gridfactor", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(2)
    except click.ClickException as error:
        _fail_together(error.format_message(), 2)
    except GridfactorError as error:
        _fail_together(str(error), error.exit_status)
    except click.Abort:
        _fail_alone("gridfactor: interrupted", 1)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        launch.abort(1)
    except MemoryError as error:
        _fail_alone(f"gridfactor: error: out of memory. {error}", 1)
    except Exception:
        _fail_alone(traceback.format_exc(), 1)
