#!/bin/bash
# Time implicit ALS on generated ratings, on 1, 2, 4, ... of the job's ranks. Strong scaling keeps
# the matrix; weak scaling gives each rank ENTRIES more. Writes scaling-JOB/, with scaling.png.
#   sbatch slurm/scaling.sbatch [ENTRIES [flags]]
# Submit it from the folder that holds slurm/.
#SBATCH --job-name=gridfactor
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --mem=0
#SBATCH --time=02:00:00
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

entries=${1:-50000000}
flags=("${@:2}")
folder=scaling-$SLURM_JOB_ID
mkdir -p "$folder"

on() {
    local ranks=$1 nodes=$((($1 + SLURM_NTASKS_PER_NODE - 1) / SLURM_NTASKS_PER_NODE))
    srun --kill-on-bad-exit=1 --nodes="$nodes" --ntasks="$ranks" gridfactor "${@:2}"
}
for ((ranks = 1; ranks <= SLURM_NTASKS; ranks *= 2)); do
    on "$ranks" generate ratings -o "$folder/$ranks.csv" --entries $((ranks * entries)) \
        --users $((ranks * entries / 100)) --items $((entries / 500 + 200))
    for study in "strong 1" "weak $ranks"; do
        read -r name input <<<"$study"
        on "$ranks" als "$folder/$input.csv" -k 64 --max-iter 10 --tol 0 --no-keep-entries \
            "${flags[@]}" -o "$folder/$name-$ranks.h5"
    done
    [ "$ranks" -eq 1 ] || rm "$folder/$ranks.csv"
done
rm "$folder/1.csv"
python slurm/plot_scaling.py "$folder"
