#!/usr/bin/env bash
# Source this to enter the checkout's own environment, .venv, which is made on first use with the
# Python that .python-version names. Arguments are further extras to install.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
wanted=$(<"$root/.python-version")

# Print the real path of the given interpreter, if it runs and is of the wanted version.
if_wanted() {
    PYENV_VERSION=$wanted "$1" -c "import sys
assert '%d.%d' % sys.version_info[:2] == '$wanted'
print(sys.executable)" 2>/dev/null
}

# Make .venv anew, with an installed interpreter or else with one that uv fetches.
make_venv() {
    local candidate python
    while read -r candidate; do
        [[ $candidate != "$root/.venv/"* ]] && python=$(if_wanted "$candidate") && break
    done < <(type -ap "python$wanted" python3 python)
    if [ -n "$python" ]; then
        "$python" -m venv --clear "$root/.venv"
    elif ! uv venv --quiet --clear --seed --python "$wanted" "$root/.venv" 2>/dev/null; then
        echo "gridfactor needs Python $wanted: install it as python$wanted, or with 'uv python install $wanted'" >&2
        return 1
    fi
}

if ! { if_wanted "$root/.venv/bin/python" >/dev/null && [ -f "$root/.venv/bin/activate" ]; }; then
    make_venv || return
fi
source "$root/.venv/bin/activate"
missing=()
for extra in mpich "$@"; do
    [ "$root/.venv/installed-$extra" -nt "$root/pyproject.toml" ] || missing+=("$extra")
done
if [ ${#missing[@]} -gt 0 ]; then
    extras=$(IFS=,; echo "${missing[*]}")
    echo "installing gridfactor[$extras] into .venv" >&2
    python -m pip install --quiet --editable "$root[$extras]" || return
    touch "${missing[@]/#/$root/.venv/installed-}"
fi
