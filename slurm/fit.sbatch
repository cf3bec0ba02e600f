#!/bin/bash
# Fit the model that a TOML file describes:  sbatch slurm/fit.sbatch configs/implicit.toml
#SBATCH --job-name=gridfactor
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --mem=0
#SBATCH --time=01:00:00
##SBATCH --account=FILL_IN
##SBATCH --partition=FILL_IN
set -eo pipefail

# Load the MPI library and the environment that has gridfactor, such as:
# module load openmpi; source ~/venvs/gridfactor/bin/activate

# Some versions of srun do not inherit --cpus-per-task. If the job is refused because each rank
# believes that it is alone, add --mpi=pmix (Open MPI) or --mpi=pmi2 (MPICH).
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 gridfactor run "$@"
