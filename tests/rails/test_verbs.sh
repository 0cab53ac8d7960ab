#!/bin/sh
# usage, in the guest: test_verbs.sh BUILD striping|fallback
# Rails on real RDMA devices.
set -eu
pprun=$1/bin/pprun mover=$1/tests/bin/mover
export PP_SECRET=rails PP_MIN_STRIPE_SIZE=64K

run() { output=$("$@" 2>&1) || fail "exit status $?"; }
fail() {
    printf '%s\nThe output was:\n%s\n' "$1" "$output"
    exit 1
}
# That many lines of the last output match.
expect() { [ "$(echo "$output" | grep -Ec "$2")" = "$1" ] || fail "Expected $1 of: $2"; }

# Ranks 0 and 1 are on this host, which has RDMA. Rank 1 leaves shm out, so that they need it too.
# Rank 2 is on a host that has none. Arguments: settings for rank 0, then for rank 2.
three_ranks() {
    export PP_SIZE=3 PP_ROOT=10.77.0.1:5000
    steps="parcel=64 show=provider:0"
    # shellcheck disable=SC2086
    {
        env PP_RANK=1 PP_PROVIDER=verbs,tcp "$mover" $steps | sed 's/^/1 /' &
        ip netns exec plain env PP_RANK=2 $2 "$mover" $steps | sed 's/^/2 /' &
        env PP_RANK=0 $1 "$mover" $steps | sed 's/^/0 /'
    }
    wait
}

case $2 in
striping)
    # A link that was turned down is tried again only by the next transfer.
    run "$pprun" --timeout 5m -n 2 --provider verbs -x PP_QPS_PER_PEER=3 "$mover" \
        parcel=256 parcel=256 parcel=256 parcel=256 links=6 put=512 \
        get=512 show=links show=rma_bytes:rxe0 show=rma_bytes:rxe1
    expect 2 '^links 6$'
    expect 4 '^rma_bytes:rxe[01] [1-9]'
    ;;
fallback)
    trap 'ip link delete sw9; ip netns delete plain' EXIT
    ip netns add plain
    ip link add sw9 up master switch mtu 4200 type veth peer name eth9 mtu 4200 netns plain
    printf 'link set lo up\nlink set eth9 up\naddress add 10.77.0.9/24 dev eth9\n' |
        ip -netns plain -batch -

    run three_ranks "" ""
    expect 1 '^1 provider:0 verbs$'
    expect 1 '^2 provider:0 tcp$'
    expect 1 'falling back to tcp, because rank 2 cannot use verbs'
    expect 4 .
    run three_ranks PP_DISABLE_VERBS=on PP_DISABLE_VERBS=on
    expect 2 '^[12] provider:0 tcp$'
    expect 3 .
    run three_ranks PP_TCP_FALLBACK=off ""
    expect 3 'no RDMA path to rank 2, and tcp_fallback is off: rank 2 has no RDMA device'
    ;;
esac
