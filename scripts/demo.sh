#!/usr/bin/env bash
# Set up .venv, generate ratings, fit them on four ranks and show the model. Writes to demo/.
set -eo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root" && mkdir -p demo
set -x
gridfactor generate ratings -o demo/ratings.csv
mpiexec -n 4 gridfactor als demo/ratings.csv -k 32 -o demo/model.h5 --grid 2x2 >/dev/null
gridfactor info demo/model.h5
