#!/bin/sh
# usage, in the guest: test_guest.sh BUILD verbs|no-fallback|bond-tcp|bond-verbs
# Failover on real RDMA devices, where a cut gives no error, and on the real bonding driver.
# Rank 0 has the even devices and rank 1 the odd ones, so that their traffic crosses the switch.
set -eu
pprun=$1/bin/pprun outage=$1/tests/bin/outage
export PP_MIN_STRIPE_SIZE=16K PP_RENDEZVOUS_THRESHOLD=16K PP_QPS_PER_PEER=2 PP_PEER_TIMEOUT=2m
export PP_RAIL_TIMEOUT=500ms

# Arguments: the provider, each rank's devices, and the steps.
run() {
    provider=$1 devices0=$2 devices1=$3
    shift 3
    "$pprun" --timeout 5m --provider "$provider" -n 1 env "PP_DEVICES=$devices0" "$outage" 32 "$@" \
        : -n 1 env "PP_DEVICES=$devices1" "$outage" 32 "$@"
}

plug_in() { echo "link add $1 mtu 4200 type veth peer name $2 mtu 4200
link set $2 up master switch"; }

# As the lab joins eth0 and eth1.
route() { echo "link set eth$1 up
address add 10.77.$1.1/24 dev eth$1
route add 10.77.$2.1 dev eth$1 table 1$1
rule add preference 1$1 iif eth$1 lookup local
rule add preference 2$1 from 10.77.$1.1 lookup 1$1"; }

# Standard input has the commands that make eth2.
add_devices() {
    { cat; plug_in eth3 sw3; route 2 3; route 3 2; } | ip -batch -
    rdma link add rxe2 type rxe netdev eth2
    rdma link add rxe3 type rxe netdev eth3
}

make_bond() {
    plug_in m0 swm0
    plug_in m1 swm1
    echo "link add eth2 mtu 4200 type bond mode active-backup miimon 100
link set m0 master eth2
link set m1 master eth2"
}

active=/sys/class/net/eth2/bonding/active_slave
cut_member="0:was=\$(cat $active); ip link set sw\$was down
while [ \$(cat $active) = \$was ]; do sleep 0.1; done"

restore() {
    rdma link delete rxe2
    rdma link delete rxe3
    {
        printf 'link delete %s\n' eth2 eth3 m0 m1 sw9
        printf 'rule delete preference %s\n' 12 13 22 23
        printf '%s\n' 'netns delete far' 'link set sw0 master switch' 'neighbour flush all'
    } | ip -force -batch -
}
trap 'restore 2>/dev/null || true' EXIT

case $2 in
verbs)
    # The flush makes the kernel look for the peer again, on the dead link.
    plug_in eth2 sw2 | add_devices
    export PP_PEER_AFFINITY='groups:rxe0,rxe1|rxe2,rxe3' PP_LOG=info
    output=$(run verbs,tcp rxe0,rxe2 rxe1,rxe3 rounds=1 rises=rma_bytes:rxe0 \
        '0:ip link set sw0 nomaster; ip neighbour flush dev eth0' rises=failovers rounds=1 rises=rma_bytes:rxe2 \
        '0:ip link set sw2 nomaster' rises=failovers provider=tcp rounds=1 \
        '0:ip link set sw0 master switch' rises=rma_bytes:rxe0 provider=verbs 2>&1) || output="failed: $output"
    echo "$output"
    case $output in failed:*) exit 1 ;; esac
    echo "$output" | grep -q 'rxe2 to rxe3, loopback to loopback as a fallback'
    echo "$output" | grep -q 'falling back to tcp while no verbs link'
    ;;
no-fallback)
    # No round can end during the cut, so this bound is no matter of speed.
    output=$(PP_TCP_FALLBACK=off run verbs,tcp rxe0 rxe1 rounds=1 \
        '0:ip link set sw0 nomaster; sleep 4; ip link set sw0 master switch' rounds=1)
    echo "$output"
    [ "${output##* }" -ge 3000 ]
    ;;
bond-verbs)
    make_bond | add_devices
    run verbs rxe2 rxe3 rounds=2 "$cut_member" rounds=2
    ;;
bond-tcp)
    # On one host tcp would take loopback, so rank 1 has a namespace of its own.
    { make_bond; echo 'link set eth2 up
address add 10.77.2.1/24 dev eth2
netns add far
link add sw9 up master switch mtu 4200 type veth peer name eth9 mtu 4200 netns far'; } | ip -batch -
    printf 'link set lo up\nlink set eth9 up\naddress add 10.77.2.9/24 dev eth9\n' |
        ip -netns far -batch -
    export PP_SIZE=2 PP_ROOT=10.77.2.1:5000 PP_SECRET=failover PP_PROVIDER=tcp
    set -- "$outage" 32 rounds=2 "$cut_member" rounds=2
    PP_RANK=1 timeout 300 ip netns exec far "$@" &
    PP_RANK=0 PP_DEVICES=eth2 timeout 300 "$@"
    wait $!
    ;;
esac
