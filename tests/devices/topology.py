"""Writes hwloc's XML for hosts with two sockets, 8 GPUs and 8 NICs.

    python3 topology.py FOLDER      # writes FOLDER/SHAPE.xml for each shape

GPU n and NIC n are under the same PCI switch, and those from 4 on are on socket 1. NIC n is the
RDMA device mlx5_n and the interface ethn, at nic_address(n). Socket 0 also has a management port,
eno1, and the VGA chip of the management controller, which comes before every GPU on the bus.
"""

import sys
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring


class Shape(NamedTuple):
    pairs_per_switch: int
    nodes_per_socket: int  # The cards are all on the first.


SHAPES = {"paired": Shape(1, 1), "shared": Shape(2, 1), "clustered": Shape(1, 2)}

GPU, NIC = "0302 [10de:20b2]", "0207 [15b3:101b]"
VGA, ETHERNET = "0300 [1a03:2000]", "0200 [8086:1521]"
NETWORK, OPENFABRICS = 2, 3


def first_bus(pair: int) -> int:
    return 0x10 + 0x10 * pair


def nic_address(n: int) -> str:
    return f"0000:{first_bus(n) + 4:02x}:00.0"


def add(parent: Element, kind: str, **attributes: object) -> Element:
    return SubElement(parent, "object", {"type": kind} | {k: str(v) for k, v in attributes.items()})


def add_cpus(parent: Element, kind: str, index: int, first: int, count: int) -> Element:
    """Each NUMA node has one CPU, of the same number."""
    mask = hex(((1 << count) - 1) << first)
    return add(parent, kind, os_index=index, cpuset=mask, complete_cpuset=mask, nodeset=mask,
               complete_nodeset=mask)


def add_card(parent: Element, bus: int, identity: str) -> Element:
    return add(parent, "PCIDev", pci_busid=f"0000:{bus:02x}:00.0",
               pci_type=f"{identity} [0000:0000] 00")


def add_bridge(parent: Element, bus: int, last: int, is_root: bool = False) -> Element:
    if is_root:
        return add(parent, "Bridge", bridge_type="0-1", bridge_pci=f"0000:[{bus:02x}-{last:02x}]")
    return add(parent, "Bridge", bridge_type="1-1", pci_busid=f"0000:{bus - 1:02x}:01.0",
               bridge_pci=f"0000:[{bus:02x}-{last:02x}]",
               pci_type="0604 [1000:c010] [0000:0000] 00")


def add_cards(parent: Element, socket: int, shape: Shape) -> None:
    if socket == 0:
        board = add_bridge(parent, 0, 2, is_root=True)
        add_card(add_bridge(board, 1, 1), 1, VGA)
        add(add_card(add_bridge(board, 2, 2), 2, ETHERNET), "OSDev", name="eno1",
            osdev_type=NETWORK)
    root = add_bridge(parent, first_bus(4 * socket), first_bus(4 * socket + 4) - 1, is_root=True)
    for pair in range(4 * socket, 4 * socket + 4):
        bus = first_bus(pair)
        if pair % shape.pairs_per_switch == 0:
            switch = add_bridge(root, bus + 1, first_bus(pair + shape.pairs_per_switch) - 1)
        add_card(add_bridge(switch, bus + 3, bus + 3), bus + 3, GPU)
        nic = add_card(add_bridge(switch, bus + 4, bus + 4), bus + 4, NIC)
        add(nic, "OSDev", name=f"eth{pair}", osdev_type=NETWORK)
        add(nic, "OSDev", name=f"mlx5_{pair}", osdev_type=OPENFABRICS)


def host_xml(name: str) -> str:
    shape = SHAPES[name]
    nodes = shape.nodes_per_socket
    topology = Element("topology", version="2.0")
    machine = add_cpus(topology, "Machine", 0, 0, 2 * nodes)
    machine.set("allowed_cpuset", machine.attrib["cpuset"])
    machine.set("allowed_nodeset", machine.attrib["nodeset"])
    for socket in range(2):
        package = add_cpus(machine, "Package", socket, socket * nodes, nodes)
        for node in range(socket * nodes, (socket + 1) * nodes):
            part = add_cpus(package, "Die", node, node, 1) if nodes > 1 else package
            add_cpus(part, "NUMANode", node, node, 1)
            add_cpus(part, "PU", node, node, 1)
            if node % nodes == 0:
                add_cards(part, socket, shape)
    indent(topology)
    return ('<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
            + tostring(topology, encoding="unicode").replace(" />", "/>") + "\n")


if __name__ == "__main__":
    for shape_name in SHAPES:
        Path(sys.argv[1], f"{shape_name}.xml").write_text(host_xml(shape_name))
