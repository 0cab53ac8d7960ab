#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: it lays memory over the host's files, and runs the script that the
# kernel's command line names as `job`. If anything fails, the kernel panics and QEMU exits.
set -eu
/bin/busybox --install -s /bin
modprobe -a virtio_pci virtio_console 9pnet_virtio 9p overlay

mkdir /host /changes /new
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose host /host
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /new

mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t devtmpfs dev /new/dev
mkdir /new/dev/shm /new/dev/pts
mount -t tmpfs shm /new/dev/shm
mount -t devpts pts /new/dev/pts
mount -t tmpfs run /new/run
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr

exec switch_root /new /bin/sh -e "${job:?}"
