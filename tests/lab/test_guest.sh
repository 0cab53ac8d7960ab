#!/bin/sh
# usage, in the guest: test_guest.sh devices|faults
# Checks what other tests count on.
set -eu

[ "$(cat /sys/devices/system/node/online)" = 0-1 ]
[ "$(cat /sys/class/infiniband/rxe[01]/ports/1/state | grep -c ACTIVE)" = 2 ]
[ "$1" = faults ] || exit 0

# Fails unless a connection from one device's address reaches the other's.
crosses() {
    python3 -c 'import socket
listener = socket.create_server(("10.77.1.1", 0))
socket.create_connection(listener.getsockname(), 3, ("10.77.0.1", 0))'
}
crosses
ip link set sw1 nomaster
if crosses 2>/dev/null; then exit 1; fi
ip link set sw1 master switch
ip neighbour flush all
crosses

ip link add bond9 type bond
tc qdisc add dev bond9 root netem loss 100%
ip link delete bond9
