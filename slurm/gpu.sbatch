#!/bin/bash
# Fit on GPU nodes, with a rank for each GPU. Its threads read the input and lay it out.
#   sbatch slurm/gpu.sbatch job.toml [flags]
#SBATCH --job-name=gridfactor
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=01:00:00
##SBATCH --account=FILL_IN
##SBATCH --partition=FILL_IN
set -eo pipefail

# FILL_IN: load the MPI library and the environment that has gridfactor[cuda], such as
# module load openmpi; source ~/venvs/gridfactor/bin/activate

# A job that is submitted from an interactive step inherits that step's --mpi, often "none".
if [[ ${SLURM_MPI_TYPE:-none} == none || -n $SLURM_STEP_ID ]]; then
    SLURM_MPI_TYPE=$(gridfactor doctor --srun-plugin)
fi
export SLURM_MPI_TYPE
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK  # some versions of srun do not inherit it

# Every rank sees all of its node's GPUs and takes one. Hiding the others, as --gpus-per-task does,
# can keep MPI from copying between them.
srun --kill-on-bad-exit=1 gridfactor run --device cuda "$@"
