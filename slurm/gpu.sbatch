#!/bin/bash
# Fit on one GPU, in one process. Its threads read the input and lay it out.
#   sbatch slurm/gpu.sbatch job.toml [flags]
#SBATCH --job-name=gridfactor
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=01:00:00
##SBATCH --account=FILL_IN
##SBATCH --partition=FILL_IN
set -eo pipefail

# FILL_IN: load the environment that has gridfactor[cuda], such as
# source ~/venvs/gridfactor/bin/activate

gridfactor run --device cuda "$@"
