"""The errors that a user can put right. Under MPI they are raised on every rank."""


class GridfactorError(Exception):
    """An expected failure, whose message names the cause."""

    exit_status = 1


class InputError(GridfactorError, ValueError):
    """Bad input or options."""

    exit_status = 2


class EmptyInput(InputError):
    """A list without entries, which is no error to an update."""


class OutputError(GridfactorError, OSError):
    """A result could not be written, although its path was writable."""


class Stopped(GridfactorError):
    """A fit stopped early, and the same call will go on from its checkpoint."""

    exit_status = 75
