#!/usr/bin/env bash
# Run the tests, those on several ranks included. Arguments go to pytest.
set -eo pipefail
source "$(dirname "$0")/setup.sh" test
cd "$root"
python -m pytest --numprocesses 2 --dist worksteal "$@"
