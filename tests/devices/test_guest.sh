#!/bin/sh
# usage, in the guest: test_guest.sh BUILD numa|more-numa|ppinfo|broken-rail|bond
# What needs two NUMA nodes, real RDMA devices, or the real bonding driver.
set -eu
bin=$1/bin placement=$1/tests/bin/placement

# Runs the command, whose output must match each line of the patterns.
expect() {
    patterns=$1
    shift
    output=$("$@" 2>&1) || output="$output
exit status $?"
    echo "$patterns" | while read -r pattern; do
        echo "$output" | grep -Eq "$pattern" && continue
        printf '%s\nprinted:\n%s\nand not: %s\n' "$*" "$output" "$pattern"
        exit 1
    done
}

# Left to itself, the kernel puts every page of these jobs on the node of CPU $1.
on_cpu() {
    cpu=$1
    shift
    taskset -c "$cpu" "$bin/pprun" -n 2 --bind none "$@"
}

all_on() { echo "^received=$1 frame=$1 large=$1 pp_alloc=$1\$"; }

# Soft-RoCE has no card, so this mount namespace gives eth0 one on node 1.
give_eth0_a_card() {
    mkdir -p /run/card/0000:3b:00.0
    echo 1 >/run/card/0000:3b:00.0/numa_node
    mount -t tmpfs tmpfs /sys/devices/virtual/net/eth0
    ln -s /run/card/0000:3b:00.0 /sys/devices/virtual/net/eth0/device
}

# The bonding driver looks at its members only every 100 ms.
await_member() {
    until [ "$(cat "/sys/class/net/$1/bonding_slave/mii_status")" = "$2" ]; do sleep 0.1; done
}

case $2 in
numa)
    expect "$(all_on 1)" on_cpu 0 -x PP_TARGET=cpu:1 "$placement"
    expect "$(all_on 0)" on_cpu 0 -x PP_TARGET=cpu:1 "$placement" denied
    unshare --mount "$0" "$1" numa-of-card
    ;;
numa-of-card)
    give_eth0_a_card
    expect "^received=1 frame=0 large=0 pp_alloc=1\$" \
        on_cpu 0 --provider verbs -x PP_DEVICES=rxe0 "$placement"
    ;;
more-numa)
    expect "$(all_on 0)" on_cpu 1 -x PP_TARGET=cpu:1 numactl --membind=0 "$placement"
    for provider in tcp 'ofi:tcp;ofi_rxm'; do
        expect "$(all_on 1)" on_cpu 0 --provider "$provider" -x PP_TARGET=cpu:1 "$placement"
    done
    unshare --mount "$0" "$1" numa-of-target
    ;;
numa-of-target)
    give_eth0_a_card
    expect "$(all_on 1)" on_cpu 0 -x PP_TARGET=nic:rxe0 "$placement"
    ;;
ppinfo)
    expect "^verbs +yes
^rxe1 +rdma +up +[0-9.]+ Gbit/s .* 10.77.1.1/24 on eth1\$
^verbs rxe0 +yes, at 10.77.0.1\$
^verbs rxe1 +no: .devices. has .eth1\$" env PP_DEVICES=^eth1 "$bin/ppinfo"
    expect "^verbs rxe0
^verbs rxe1
^All 4 checks passed" "$bin/pprun" -n 2 --provider verbs "$bin/ppinfo" --check --timeout 60s
    ;;
broken-rail)
    check_across() {
        "$bin/pprun" --provider verbs -n 1 env PP_DEVICES=rxe0 "$bin/ppinfo" --check "$@" : \
            -n 1 env PP_DEVICES=rxe1 "$bin/ppinfo" --check "$@"
    }
    expect "^All 2 checks passed" check_across --timeout 60s
    trap 'ip link set sw1 master switch; ip neighbour flush all' EXIT
    ip link set sw1 nomaster
    expect "^2 of 2 checks failed
rank 0 rxe0 .* rank 1 rxe1 .*10.77.1.1
^exit status 1" check_across
    ;;
bond)
    trap 'rdma link delete rxe9; printf "link delete %s\n" bond9 m0 m1 | ip -batch -' EXIT
    ip -batch - <<END
link add bond9 type bond mode balance-xor miimon 100
link add m0 master bond9 type dummy
link add m1 master bond9 type dummy
link set bond9 up
address add 10.78.0.1/24 dev bond9
END
    rdma link add rxe9 type rxe netdev bond9
    line='^rxe9 +rdma +up .* 10.78.0.1/24 on bond9; balance-xor bond of m0 .active., m1'
    await_member m0 up
    await_member m1 up
    expect "$line .active.; spreads over 2 ports" "$bin/ppinfo"
    ip link set m1 down
    await_member m1 down
    expect "$line .down.; spreads over 1 port
^bond0 .*; balance-rr bond of nothing\$" "$bin/ppinfo"
    ;;
esac
