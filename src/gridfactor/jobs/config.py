"""A fit's options in a TOML file."""

import tomllib
from pathlib import Path

from gridfactor.errors import InputError


def read_config(path: str) -> dict[str, object]:
    """The file's keys, with `max-iter` spelled `max_iter`."""
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {str(error.strerror).lower()}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    config = {key.replace("-", "_"): value for key, value in table.items()}
    if len(config) < len(table):
        raise InputError(f"{path} gives an option twice, with - and with _")
    return config
