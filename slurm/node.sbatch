#!/bin/bash
# Fit on one node, as one process with a thread for each core. This needs no MPI.
#   sbatch slurm/node.sbatch job.toml [flags]
#SBATCH --job-name=gridfactor
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=32
#SBATCH --mem=64G
#SBATCH --time=01:00:00
##SBATCH --account=FILL_IN
##SBATCH --partition=FILL_IN
set -eo pipefail

# FILL_IN: load the environment that has gridfactor, such as
# source ~/venvs/gridfactor/bin/activate

gridfactor run --threads "$SLURM_CPUS_PER_TASK" "$@"
