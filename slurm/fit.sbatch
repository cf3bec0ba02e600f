#!/bin/bash
# Fit on many nodes, with several ranks on each and several threads in a rank.
#   sbatch slurm/fit.sbatch job.toml [flags]
#SBATCH --job-name=gridfactor
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --mem=0
#SBATCH --time=01:00:00
##SBATCH --account=FILL_IN
##SBATCH --partition=FILL_IN
set -eo pipefail

# FILL_IN: load the MPI library and the environment that has gridfactor, such as
# module load openmpi; source ~/venvs/gridfactor/bin/activate

# A job that is submitted from an interactive step inherits that step's --mpi, often "none".
if [[ ${SLURM_MPI_TYPE:-none} == none || -n $SLURM_STEP_ID ]]; then
    SLURM_MPI_TYPE=$(gridfactor doctor --srun-plugin)
fi
export SLURM_MPI_TYPE
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK  # some versions of srun do not inherit it

srun --kill-on-bad-exit=1 gridfactor run "$@"
