#!/usr/bin/env bash
# Run a command on four MPICH ranks, two on each of two hosts that speak TCP. The hosts are network
# namespaces on this machine, so it needs root and iproute2. Ends by printing the bytes that crossed.
#   scripts/two-hosts.sh gridfactor als ratings.csv -o model.h5
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }
PATH=$PATH:/usr/sbin
hosts=("gf$$a" "gf$$b")
folder=$(mktemp -d)
trap 'for host in "${hosts[@]}"; do ip netns delete "$host" || true; done; rm -r "$folder"' EXIT

for host in "${hosts[@]}"; do ip netns add "$host"; done
ip -n "${hosts[0]}" link add wire type veth peer name wire netns "${hosts[1]}"
for number in 0 1; do
    ip -n "${hosts[number]}" address add "10.0.0.$((number + 1))/24" dev wire
    ip -n "${hosts[number]}" link set wire up
    ip -n "${hosts[number]}" link set lo up
done
for host in "${hosts[@]}"; do
    timeout 10 sh -c "until ip -n $host link show wire | grep -q 'state UP'; do sleep 0.1; done"
done

# This stands in for ssh: it drops the flags, and runs the rest on the host with that address.
cat >"$folder/enter" <<END
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
[ "\$1" = 10.0.0.1 ] && host=${hosts[0]} || host=${hosts[1]}
exec ip netns exec "\$host" unshare --uts sh -c "hostname \$host; exec \${*:2}"
END
chmod +x "$folder/enter"

export FI_PROVIDER=tcp FI_TCP_IFACE=wire UCX_TLS=tcp,self UCX_NET_DEVICES=wire
ip netns exec "${hosts[0]}" mpiexec -launcher ssh -launcher-exec "$folder/enter" -iface wire \
    -hosts 10.0.0.1,10.0.0.2 -ppn 2 -n 4 "$@"
echo "$(ip netns exec "${hosts[0]}" cat /sys/class/net/wire/statistics/rx_bytes) bytes crossed" >&2
