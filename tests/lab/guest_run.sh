#!/bin/sh
# usage, in the guest: guest_run.sh IMAGE SCRIPT
# Makes the network and the Soft-RoCE devices, runs the script, and reports how it ended.
set -eu
image=$1 script=$2
PATH=/run/lab:/usr/sbin:/usr/bin

# The kernel asks for modules as they are needed, so that a test can make a bond or a qdisc.
mkdir -p /run/lab /lib/modules
mount --bind "$image/lib/modules" /lib/modules
ln -s "$image/bin/busybox" /run/lab/modprobe
ln -s "$image/bin/busybox" /run/lab/poweroff
echo /run/lab/modprobe >/proc/sys/kernel/modprobe
modprobe -a crc32_generic rdma_rxe rdma_ucm

# Both addresses are this host's. Only rules ahead of the local table make what goes from one device
# to the other cross the switch, where a test can cut it.
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
plug_in() {
    cat <<END
link add eth$1 mtu 4200 type veth peer name sw$1 mtu 4200
link set sw$1 up master switch
link set eth$1 up
address add 10.77.$1.1/24 dev eth$1
route add 10.77.$2.1 dev eth$1 table 1$1
rule add preference 1$1 iif eth$1 lookup local
rule add preference 2$1 from 10.77.$1.1 lookup 1$1
END
}
ip -batch - <<END
link set lo up
link add switch up type bridge
rule add preference 100 lookup local
rule delete preference 0
$(plug_in 0 1)
$(plug_in 1 0)
END
rdma link add rxe0 type rxe netdev eth0
rdma link add rxe1 type rxe netdev eth1
# As udev would, for users other than root.
chmod a+rw /dev/infiniband/*

# A virtio port can be opened only once, and programs open /dev/stdout again.
port() { echo /dev/vport*p"$1"; }
for stream in 1 2; do
    mkfifo "/run/lab/$stream"
    cat "/run/lab/$stream" >"$(port $stream)" &
done

# Whatever the script leaves running ends with its pid namespace. libfabric searches the kernel's
# symbols for GPU support as it starts, which takes seconds under emulation.
status=0
# shellcheck disable=SC2016
prlimit --memlock=unlimited unshare --pid --fork --mount-proc \
    sh -c 'mount --bind /dev/null /proc/kallsyms && exec sh "$0"' "$script" \
    </dev/null >/run/lab/1 2>/run/lab/2 || status=$?
wait
echo $status >"$(port 3)"
poweroff -f
