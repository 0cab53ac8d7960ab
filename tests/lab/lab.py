"""What the hosts of a lab share: a folder, switches, names, users and ssh keys."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from .host import Host
from .namespaces import Namespaces

USER = "ada"  # Who can log in besides root.
USER_ID = 60001

SSH_CONFIG = """\
IdentityFile {folder}/user_key
UserKnownHostsFile {folder}/known_hosts
BatchMode yes
# Half the cost of the default, which tells when 40 hosts share two cores.
KexAlgorithms curve25519-sha256
"""

SSHD_CONFIG = """\
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/user_key.pub
StrictModes no
UsePAM no
PasswordAuthentication no
MaxStartups 100
"""


def require_root() -> None:
    """Skips the test that calls it, if there can be no lab. In CI, fails it."""
    if os.geteuid() != 0:
        kind = RuntimeError if os.environ.get("CI") else unittest.SkipTest
        raise kind("needs root")


class Lab(contextlib.AbstractContextManager["Lab"]):
    """Use it in `with`, or call `close`. Every host sees `folder`, which goes with the lab."""

    def __init__(self, mtu: int = 1500) -> None:
        require_root()
        self._mtu = ["mtu", str(mtu)]
        self.folder = Path(tempfile.mkdtemp(prefix="parcelport-lab-"))
        self.folder.chmod(0o755)
        self.home = self.folder / "home/root"
        self.variables = {"HOME": str(self.home), "XDG_CONFIG_HOME": str(self.home / ".config"),
                          "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        self.hosts: list[Host] = []
        self._networks: set[str] = set()
        self._network_of_port: dict[str, str] = {}
        self._cleanup = contextlib.ExitStack()
        # Not our descendant, so it is spared when ctest kills a test that has timed out.
        self._cleanup.enter_context(subprocess.Popen(
            ["setsid", "--fork", "sh", "-c", 'cat; rm -rf "$0"', self.folder],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        self._write_etc()
        self.switch = Namespaces(self.variables)
        self._cleanup.callback(self.switch.close)

    def close(self) -> None:
        self._cleanup.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_host(self, name: str, *addresses: str, sshd: bool = False) -> Host:
        """With addresses, it gets an eth0 on the network "lan". Without, it has loopback alone."""
        host = Host(self, name)
        self._cleanup.callback(host.close)
        host.set_up()
        self.hosts.append(host)
        self.publish_names()
        if addresses:
            host.add_interface("eth0", *addresses)
        if sshd:
            host.start_sshd()
        return host

    def add_cluster(self, count: int, sshd: bool = False) -> list[Host]:
        """node1 at 10.1.0.1, node2 at 10.1.0.2, and so on."""
        return [self.add_host(f"node{n}", f"10.1.{n // 256}.{n % 256}/16", sshd=sshd)
                for n in range(1, count + 1)]

    # The rest is for Host.

    def plug_in(self, host: Host, interface: str, network: str) -> str:
        """Makes the interface, and returns the name of its port on the switch."""
        if network not in self._networks:
            self._networks.add(network)
            self.switch.ip(f"link add net-{network} up type bridge mcast_snooping 0")
        port = f"port{len(self._network_of_port)}"
        self._network_of_port[port] = network
        # From here, where the ids of both first processes mean something.
        subprocess.run(["nsenter", f"--target={self.switch.pid}", "--net", "ip", "link", "add",
                        port, *self._mtu, "up", "master", f"net-{network}", "type", "veth",
                        "peer", "name", interface, *self._mtu, "netns", str(host.pid)],
                       check=True, env={**os.environ, **self.variables})
        return port

    def reconnect(self, port: str) -> None:
        self.switch.ip(f"link set {port} master net-{self._network_of_port[port]}")

    def publish_names(self) -> None:
        text = "127.0.0.1 localhost\n::1 localhost\n" + "".join(
            f"{(host.addresses or ['127.0.1.1'])[0]} {host.name}\n" for host in self.hosts)
        for host in self.hosts:
            if host.lists_every_host:
                (host.folder / "etc/hosts").write_text(text)

    def sshd_config(self) -> Path:
        """Makes the keys on first use."""
        folder = self.folder / "etc/ssh"
        config = folder / "sshd_config"
        if not config.exists():
            for key in "host_key", "user_key":
                subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key],
                               check=True)
            (folder / "known_hosts").write_text("* " + (folder / "host_key.pub").read_text())
            (folder / "ssh_config").write_text(SSH_CONFIG.format(folder=folder))
            config.write_text(SSHD_CONFIG.format(folder=folder))
        return config

    def _write_etc(self) -> None:
        """So that no test reads or writes the machine's own keys, login scripts or name server."""
        etc = self.folder / "etc"
        (etc / "ssh").mkdir(parents=True)
        self.home.mkdir(parents=True)
        user_home = self.home.with_name(USER)
        user_home.mkdir()
        os.chown(user_home, USER_ID, USER_ID)
        services = [line for line in Path("/etc/passwd").read_text().splitlines(keepends=True)
                    if line.split(":")[0] not in ("root", USER)]
        (etc / "passwd").write_text(f"root:*:0:0::{self.home}:/bin/bash\n"
                                    f"{USER}:*:{USER_ID}:{USER_ID}::{user_home}:/bin/bash\n"
                                    + "".join(services))
        (etc / "shadow").write_text(f"root:*:::::::\n{USER}:*:::::::\n")
        (etc / "resolv.conf").write_text("nameserver 127.0.0.1\n")
