#!/bin/bash
# Fit once for each line of a file of flags, such as "-k 64 --reg 10". Task N takes line N, and
# writes sweep-JOB/N.h5 and its summary, sweep-JOB/N.json.
#   sbatch --array=1-LINES slurm/sweep.sbatch job.toml flags.txt
#SBATCH --job-name=gridfactor
#SBATCH --array=1-4
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=01:00:00
##SBATCH --account=FILL_IN
##SBATCH --partition=FILL_IN
set -eo pipefail

# FILL_IN: load the environment that has gridfactor, such as
# source ~/venvs/gridfactor/bin/activate

read -ra flags <<<"$(sed -n "${SLURM_ARRAY_TASK_ID}p" "$2" | tr -d '\r')"
if [ "${#flags[@]}" -eq 0 ]; then
    echo "line $SLURM_ARRAY_TASK_ID of $2 has no flags" >&2
    exit 2
fi
name=sweep-$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID
mkdir -p "$(dirname "$name")"
gridfactor run "$1" --threads "$SLURM_CPUS_PER_TASK" --checkpoint "$name.checkpoint" \
    "${flags[@]}" -o "$name.h5" --json >"$name.json"
