"""One host of the lab: its interfaces, names, firewall, sshd and processes."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .namespaces import Namespaces

if TYPE_CHECKING:
    from .lab import Lab

# Arguments: the host's folder, the lab's /etc, and the host's name.
SET_UP = """set -e
echo "$3" >/proc/sys/kernel/hostname
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
mount --bind "$1/boot_id" /proc/sys/kernel/random/boot_id
for file in "$1"/etc/* "$2"/*; do
    if [ -e "/etc/${file##*/}" ]; then mount --bind "$file" "/etc/${file##*/}"; fi
done
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
ip link set lo up
"""


def wait_until(condition: Callable[[], object], what: str, timeout: float = 30) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}")
        time.sleep(0.01)


class Process(NamedTuple):
    """With ids as the test sees them, and so fit for os.kill."""

    pid: int
    parent: int
    name: str  # The kernel's, which outlasts the arguments.
    state: str
    arguments: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Process":
        """From its folder in /proc."""
        front, _, back = os.fsdecode((folder / "stat").read_bytes()).rpartition(")")
        state, parent = back.split()[:2]
        arguments = os.fsdecode((folder / "cmdline").read_bytes()).rstrip("\0").split("\0")
        return cls(int(folder.name), int(parent), front.partition("(")[2], state, arguments)


class Host(Namespaces):
    """Made by Lab.add_host. `run`, `popen` and `ip` act on it."""

    def __init__(self, lab: Lab, name: str) -> None:
        super().__init__(lab.variables)
        self.name = name
        self.addresses: list[str] = []  # On the lab's networks, in the order added.
        self.folder = lab.folder / "hosts" / name
        self.lists_every_host = True
        self._lab = lab
        self._ports: dict[str, str] = {}

    def set_up(self) -> None:
        (self.folder / "etc").mkdir(parents=True)
        (self.folder / "boot_id").write_text(f"{uuid.uuid4()}\n")
        (self.folder / "etc/machine-id").write_text(f"{uuid.uuid4().hex}\n")
        (self.folder / "etc/hostname").write_text(f"{self.name}\n")
        (self.folder / "etc/hosts").touch()
        self.run(["sh", "-c", SET_UP, "sh", self.folder, self._lab.folder / "etc", self.name])

    def add_interface(self, name: str, *addresses: str, network: str | None = "lan") -> None:
        """Addresses have prefixes, as in "10.1.0.1/24". Interfaces that name the same network are
        on one switch. With None it leads nowhere, like an idle docker0."""
        if network is None:
            self.ip(f"link add {name} type bridge")
        else:
            self._ports[name] = self._lab.plug_in(self, name, network)
            self.addresses += [address.split("/")[0] for address in addresses]
        self.ip(*(f"address add {address} dev {name}" + " nodad" * (":" in address)
                  for address in addresses), f"link set {name} up")
        if network is not None:
            self.wait_for_carrier(name)
            self._lab.publish_names()

    def wait_for_carrier(self, name: str) -> None:
        ends: list[tuple[Namespaces, str]] = [(self, name)]
        if name in self._ports:
            ends.append((self._lab.switch, self._ports[name]))
        for side, device in ends:
            wait_until(lambda: "state UP" in side.run(["ip", "link", "show", device]).stdout,
                       f"{name} of {self.name} to come up")

    def cut(self, interface: str = "eth0") -> None:
        """Loses its packets at the switch. The host sees no change: its link stays up."""
        self._lab.switch.ip(f"link set {self._ports[interface]} nomaster")

    def mend(self, interface: str = "eth0") -> None:
        self._lab.reconnect(self._ports[interface])

    def set_switch_mtu(self, interface: str, mtu: int) -> None:
        """Its port on the switch drops larger packets. The host is not told."""
        self._lab.switch.ip(f"link set {self._ports[interface]} mtu {mtu}")

    def shape(self, interface: str, megabits: int) -> None:
        """Limits what it sends there. The bucket holds 2 ms, and at least one packet of 64 KiB."""
        burst = max(megabits * 250, 80_000)
        self.run(["tc", "qdisc", "replace", "dev", interface, "root", "tbf",
                  "rate", f"{megabits}mbit", "burst", str(burst), "latency", "50ms"])

    def bytes_received(self) -> dict[str, int]:
        return self._count_by_interface(0)

    def bytes_sent(self) -> dict[str, int]:
        return self._count_by_interface(8)

    def _count_by_interface(self, column: int) -> dict[str, int]:
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()[2:]
        return {name.strip(): int(counts.split()[column])
                for name, counts in (line.split(":") for line in lines)}

    def set_etc_hosts(self, text: str) -> None:
        """Replaces the usual one, which has each host's name at its first address."""
        self.lists_every_host = False
        (self.folder / "etc/hosts").write_text(text)

    def nft(self, rules: str) -> None:
        """Replaces the firewall with these nftables rules."""
        self.run(["nft", "-f", "-"], input=f"flush ruleset\n{rules}\n")

    def start_sshd(self, *options: str) -> None:
        """Then plain `ssh NAME` works from every host. Options are as in "Banner=/etc/issue"."""
        self.run(["mkdir", "-p", "/run/sshd"])
        # sshd writes its pid file once it listens.
        pid_file = self.folder / "sshd.pid"
        with open(self.folder / "sshd.log", "w") as log:
            sshd = self.popen(
                ["/usr/sbin/sshd", "-D", "-e", "-f", self._lab.sshd_config(),
                 *(f"-o{option}" for option in (*options, f"PidFile={pid_file}"))],
                stdout=log, stderr=subprocess.STDOUT, start_new_session=True)
        wait_until(lambda: pid_file.exists() or sshd.poll() is not None, f"sshd on {self.name}")
        if sshd.returncode is not None:
            raise RuntimeError(f"sshd on {self.name}: {(self.folder / 'sshd.log').read_text()}")

    def processes(self) -> list[Process]:
        """Those that are alive, but for the host's first."""
        namespace = os.readlink(f"/proc/{self.pid}/ns/pid")
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(folder / "ns/pid") != namespace or int(folder.name) == self.pid:
                    continue
                found.append(Process.read(folder))
        return [process for process in found if process.state not in "ZX"]
