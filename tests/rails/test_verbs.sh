#!/bin/sh
# usage, in the guest: test_verbs.sh BUILD striping|fallback|gid|unused-fabric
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
gid)
    # In a mount namespace of its own, each device looks like InfiniBand with no IPoIB.
    [ "${3:-}" = inside ] || exec unshare --mount sh "$0" "$1" gid inside
    mount -t tmpfs tmpfs /mnt
    mkdir /mnt/empty
    for n in 0 1; do
        port=/sys/class/infiniband/rxe$n/ports/1
        mount --bind /mnt/empty $port/gid_attrs/ndevs
        for entry in link_layer=InfiniBand pkeys/0=0x8001 gids/0=fe80::a4d:${n}01; do
            file=$(mktemp -p /mnt)
            echo "${entry#*=}" >"$file"
            mount --bind "$file" "$port/${entry%=*}"
        done
    done
    preload="LD_PRELOAD=$1/tests/rails/libgid_shim.so ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0"
    # shellcheck disable=SC2086
    {
        run env $preload "$1/bin/ppinfo"
        expect 2 '^verbs rxe[01] +yes, at the GID fe80::a4d:'
        run "$pprun" --timeout 5m -n 2 --provider verbs env $preload "$mover" \
            parcel=256 parcel=256 parcel=256 put=512 get=512 show=rma_bytes:rxe0 show=rma_bytes:rxe1
        expect 4 '^rma_bytes:rxe[01] [1-9]'
    }
    ;;
unused-fabric)
    # The host seems to have Slingshot too, which this libfabric does not offer.
    [ "${3:-}" = inside ] || exec unshare --mount sh "$0" "$1" unused-fabric inside
    mount -t tmpfs tmpfs /mnt
    cp -a /sys/class/net /sys/class/infiniband* /sys/class/misc /mnt
    mkdir -p /mnt/cxi/cxi0
    mount --bind /mnt /sys/class
    # shellcheck disable=SC2016
    run "$pprun" --timeout 5m -n 2 sh -c '[ "$PP_RANK" = 0 ] || export PP_PROVIDER=verbs,tcp
        exec "$0" show=provider:0' "$mover"
    expect 1 '^provider:0 verbs$'
    expect 1 'using verbs, because cxi0 is not used.*libfabric module'
    expect 3 .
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
