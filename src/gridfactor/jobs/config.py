"""A fit's options in a TOML file."""

import json
import tomllib
from pathlib import Path
from typing import Any

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.root import written_by_root


def read_config(path: str) -> dict[str, Any]:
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


def write_config(world: Group, path: str, config: dict[str, Any], comment: str) -> None:
    """Write a file for `read_config`. JSON spells these values as TOML does. Collective."""
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in config.items()]
    with written_by_root(world, path, lambda name: name.open("w", encoding="utf-8")) as write:
        write(lambda file: file.writelines([f"# {comment}\n", *lines]))
