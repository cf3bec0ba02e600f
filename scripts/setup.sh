#!/usr/bin/env bash
# Source this to enter the checkout's own environment, .venv, which is made on first use.
# Arguments are further extras to install.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
[ -x "$root/.venv/bin/python" ] || python3 -m venv "$root/.venv"
source "$root/.venv/bin/activate"
extras=$(IFS=,; echo "mpich${*:+,$*}")
stamp="$root/.venv/installed-$extras"
if [ ! "$stamp" -nt "$root/pyproject.toml" ]; then
    echo "installing gridfactor[$extras] into .venv" >&2
    python -m pip install --quiet --editable "$root[$extras]"
    touch "$stamp"
fi
