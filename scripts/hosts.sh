#!/usr/bin/env bash
# Run a command on MPICH ranks of several hosts that speak TCP. The hosts are network namespaces on
# this machine, so it needs root and iproute2. Ends by printing the bytes that crossed between them.
#   scripts/hosts.sh [-n HOSTS] [-r RANKS_ON_EACH] [-m MBIT_A_SECOND] COMMAND...
# By default there are two hosts with two ranks each, and the link is not slowed.
set -euo pipefail
usage() { echo "usage: $0 [-n HOSTS] [-r RANKS_ON_EACH] [-m MBIT_A_SECOND] COMMAND..." >&2; exit 2; }
count=2 each=2 rate=
while getopts n:r:m: flag; do
    case $flag in
        n) count=$OPTARG ;;
        r) each=$OPTARG ;;
        m) rate=$OPTARG ;;
        *) usage ;;
    esac
done
shift $((OPTIND - 1))
[ $# -gt 0 ] || usage
PATH=$PATH:/usr/sbin
prefix=gf$$-
folder=$(mktemp -d)
trap 'for n in $(seq 0 "$count"); do ip netns delete "$prefix$n" || true; done; rm -r "$folder"' EXIT

# Namespace 0 is the switch, and host n has the address 10.0.0.n.
ip netns add "${prefix}0"
ip -n "${prefix}0" link add switch type bridge
ip -n "${prefix}0" link set switch up
for n in $(seq "$count"); do
    host=$prefix$n
    ip netns add "$host"
    ip -n "$host" link add wire type veth peer name "port$n" netns "${prefix}0"
    ip -n "${prefix}0" link set "port$n" master switch up
    ip -n "$host" address add "10.0.0.$n/24" dev wire
    ip -n "$host" link set wire up
    ip -n "$host" link set lo up
    [ -z "$rate" ] || tc -n "$host" qdisc add dev wire root tbf rate "${rate}mbit" burst 512kb latency 50ms
done
for n in $(seq "$count"); do
    timeout 10 sh -c "until ip -n $prefix$n link show wire | grep -q 'state UP'; do sleep 0.1; done"
done

# This stands in for ssh: it drops the flags, and runs the rest on the host with that address. If
# there are enough cores, each host has its own.
read -ra cores <<<"$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)))')"
share=$((${#cores[@]} / count))
cat >"$folder/enter" <<END
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
n=\${1##*.} cores=(${cores[*]})
[ $share -eq 0 ] || cores=("\${cores[@]:(n - 1) * $share:$share}")
exec taskset -c "\$(IFS=,; echo "\${cores[*]}")" \\
    ip netns exec "$prefix\$n" unshare --uts sh -c "hostname $prefix\$n; exec \${*:2}"
END
chmod +x "$folder/enter"

export FI_PROVIDER=tcp FI_TCP_IFACE=wire UCX_TLS=tcp,self UCX_NET_DEVICES=wire
ip netns exec "${prefix}0" sh -c "ip address add 10.0.0.254/24 dev switch && ip link set lo up"
ip netns exec "${prefix}0" mpiexec -launcher ssh -launcher-exec "$folder/enter" -iface switch \
    -hosts "$(seq -s, -f 10.0.0.%g "$count")" -ppn "$each" -n $((count * each)) "$@"
crossed=0
for n in $(seq "$count"); do
    crossed=$((crossed + $(ip netns exec "$prefix$n" cat /sys/class/net/wire/statistics/rx_bytes)))
done
echo "$crossed bytes crossed" >&2
