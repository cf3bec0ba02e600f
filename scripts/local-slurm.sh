#!/usr/bin/env bash
# A Slurm of one node with 4 CPUs and 4 make-believe GPUs, on loopback, with its files in FOLDER.
# It needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
#   scripts/local-slurm.sh start FOLDER && export SLURM_CONF=FOLDER/slurm.conf
#   scripts/local-slurm.sh stop FOLDER
set -euo pipefail
[[ $# -eq 2 && $1 =~ ^(start|stop)$ ]] || { echo "usage: $0 start|stop FOLDER" >&2; exit 2; }
folder=$(realpath -m "$2")
export SLURM_CONF=$folder/slurm.conf PATH=$PATH:/usr/sbin

stop() {
    [ -f "$folder/slurmctld.pid" ] || [ -f "$folder/munged.pid" ] || return 0
    timeout 10 scancel --user=root || true
    for _ in {1..50}; do
        [ -z "$(timeout 5 squeue --noheader)" ] && break
        sleep 0.2
    done
    for daemon in slurmd slurmctld munged; do
        pid=$(cat "$folder/$daemon.pid" 2>/dev/null) || continue
        if grep -qsF "$folder" "/proc/$pid/cmdline"; then
            kill "$pid"
            for _ in {1..50}; do grep -qs . "/proc/$pid/cmdline" && sleep 0.1; done
        fi
        rm -f "$folder/$daemon.pid"
    done
}

start() {
    [ ! -f "$folder/slurmctld.pid" ] || { echo "a Slurm is already running in $folder" >&2; exit 2; }
    mkdir -p "$folder/state" "$folder/spool"
    trap stop ERR
    (umask 077 && head -c 1024 /dev/urandom >"$folder/munge.key")
    munged --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
        --pid-file="$folder/munged.pid" --log-file="$folder/munged.log" --seed-file="$folder/seed"
    port=$((20000 + RANDOM % 10000))
    cat >"$SLURM_CONF" <<END
ClusterName=local
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# MPICH names its shared memory by the job, and trips over what a killed job of that id left.
FirstJobId=$(($(date +%s) % 60000000 + 1))
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
LaunchParameters=use_interactive_step
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=4 RealMemory=65536 Gres=gpu:4
PartitionName=local Nodes=ALL Default=YES
END
    touch "$folder"/gpu{0..3}
    echo "Name=gpu File=$folder/gpu[0-3]" >"$folder/gres.conf"
    slurmctld -c -f "$SLURM_CONF"
    slurmd -c -f "$SLURM_CONF"
    for _ in {1..100}; do
        [ "$(sinfo --noheader --format=%T)" = idle ] && return
        sleep 0.2
    done
    echo "the node did not come up: see the logs in $folder" >&2
    stop
    exit 1
}

"$1"
