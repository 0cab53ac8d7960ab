"""Gives a lab host a made-up /sys, with cards, bonds and RDMA devices where Linux puts them.

The layout follows drivers/infiniband/core/sysfs.c, roce_gid_mgmt.c and drivers/net/bonding. Each
interface exists for real too, since its state and addresses do not come from sysfs.
"""

import os
from pathlib import Path

DOWN, INIT, ACTIVE = "1: DOWN", "2: INIT", "4: ACTIVE"
MODES = {"balance-rr": 0, "active-backup": 1, "balance-xor": 2, "broadcast": 3, "802.3ad": 4}


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


class Sysfs:
    def __init__(self, host):
        self.host = host
        self.root = Path(host.folder, "sys")
        for name in "net", "infiniband":
            write(self.root / "class" / name)
        for name in "class", "devices":
            write(self.root / name)
        write(self.root / "devices/system")
        # The C library and libfabric count CPUs there.
        host.run(["sh", "-ec", 'mount --rbind /sys/devices/system "$0/devices/system"; '
                               'mount --rbind "$0" /sys', self.root])

    def card(self, address, node):
        folder = self.root / "devices/pci0000:00/0000:00:02.0" / address
        write(folder, numa_node=node)
        return folder

    def two_nodes(self):
        """Node 0 has every CPU, so any process that runs there is bound to it."""
        nodes = self.host.folder / "node"
        write(nodes, online="0-1")
        for cpu in range(os.cpu_count()):
            write(nodes / f"node0/cpu{cpu}")
        self.host.run(["mount", "--bind", nodes, "/sys/devices/system/node"])

    def _add(self, kind, name, card, **files):
        folder = (card or self.root / "devices/virtual") / kind / name
        write(folder, **files)
        link(self.root / "class" / kind / name, folder)
        if card:
            link(folder / "device", card)
        return folder

    def _net(self, name):
        return (self.root / "class/net" / name).resolve()

    def interface(self, name, *addresses, card=None, speed=100000, port=0, on=None, up=True):
        """`on` is the interface under a VLAN."""
        self.host.ip(f"link add {name} up type veth peer name p{name}",
                     *[f"link set p{name} up"] * up,
                     *(f"address add {address} dev {name}" for address in addresses))
        if up:
            self.host.wait_for_carrier(name)
        folder = self._add("net", name, card, speed=speed if up else -1, dev_port=port)
        if on:
            self._stack(name, on)
        return folder

    def put_on_card(self, name, card):
        """For an interface that the lab has made already."""
        self._add("net", name, card, speed=100000, dev_port=0)

    def _stack(self, upper, lower):
        link(self._net(upper) / f"lower_{lower}", self._net(lower))
        link(self._net(lower) / f"upper_{upper}", self._net(upper))

    def bond(self, name, *addresses, mode, members):
        """`members` gives each one's state: active, backup or down. The lab may have made it."""
        speed = 100000 * list(members.values()).count("active")
        if name not in self.host.bytes_sent():
            folder = self.interface(name, *addresses, speed=speed)
        else:
            folder = self._add("net", name, None, speed=speed)
        write(folder / "bonding", mode=f"{mode} {MODES[mode]}", slaves=" ".join(members))
        for member, state in members.items():
            self._stack(name, member)
            link(self._net(member) / "master", folder)
            write(self._net(member) / "bonding_slave",
                  state="active" if state == "active" else "backup",
                  mii_status="down" if state == "down" else "up")

    def efa(self, name, card):
        link(card / "driver", self.root / "bus/pci/drivers/efa")
        port = self._add("infiniband", name, card, node_type="7: unspecified") / "ports/1"
        write(port, state=ACTIVE, rate="100 Gb/sec (4X EDR)", link_layer="Unknown")

    def cxi(self, name, card):
        self._add("cxi", name, card)

    def rdma(self, name, card, *ports, rate="100 Gb/sec (4X EDR)", guid=0, **mock):
        """A port is its state, and the interfaces that its GIDs name: none on InfiniBand.

        `mock` is what rdma_core_mock.c answers: odp, lag_ports and open_error."""
        folder = self._add("infiniband", name, card, node_type="1: CA")
        write(folder / "mock", **mock)
        for number, (state, *interfaces) in enumerate(ports, 1):
            port = folder / f"ports/{number}"
            write(port, state=state, rate=rate,
                  link_layer="Ethernet" if interfaces else "InfiniBand")
            write(port / "gids", **{"0": f"fe80:0000:0000:0000:0000:0000:0000:{guid:04x}"})
            write(port / "pkeys", **{"0": "0xffff"})
            # One GID for RoCE v1 and one for v2. An unused one cannot be read, like a folder.
            gids = [interface for interface in interfaces for _ in range(2)]
            write(port / "gid_attrs/ndevs", **{str(i): gid for i, gid in enumerate(gids)})
            for unused in range(len(gids), 16):
                write(port / f"gid_attrs/ndevs/{unused}")
