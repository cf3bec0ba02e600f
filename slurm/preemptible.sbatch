#!/bin/bash
# A fit that outlasts pre-emption and the time limit: it writes a checkpoint and requeues itself.
#   sbatch slurm/preemptible.sbatch job.toml [flags]
# The time after @ must cover one iteration and one checkpoint.
#SBATCH --job-name=gridfactor
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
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

# Unless the job names its checkpoint, the arguments do, so submitting them again goes on too.
checkpoint=(--checkpoint "gridfactor-$(cksum <<<"$*" | cut -d' ' -f1).checkpoint")
grep -qsE '^\s*checkpoint\s*=' "$1" && checkpoint=()

# --wait ends the other ranks if one dies, as --kill-on-bad-exit would, but gives them time to exit
# by themselves, so that srun's status stays 75.
status=0
srun --kill-on-bad-exit=0 --wait=10 gridfactor run "${checkpoint[@]}" "$@" || status=$?
if [ "$status" -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
