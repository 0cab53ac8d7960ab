"""What the tests of rails share: hosts with several NICs, and jobs whose bytes are counted."""

import itertools
import os
from typing import NamedTuple

from bootstrap.support import LabTest, by_hand

MOVER = os.environ["MOVER"]
MIB = 1024  # The mover counts in KiB.
PORTS = itertools.count(5000)


class Outcome(NamedTuple):
    shown: list[dict[str, str]]  # By rank.
    errors: str
    sent: dict[str, float]  # MiB, by interface of the first host.
    received: dict[str, float]  # The same of the last host.

    def counts(self, name):
        return [int(shown[name]) for shown in self.shown]

    def busy(self):
        """The first host's interfaces that carried at least one stripe."""
        return {name for name, mib in self.sent.items() if mib > 0.4}


class RailsTest(LabTest):
    def add_hosts(self, nics, count=2):
        """ethN of each host is on network N, which is 10.N.0.0/24."""
        hosts = [self.lab.add_host(f"node{n}") for n in range(1, count + 1)]
        for n, host in enumerate(hosts, 1):
            for index in range(nics):
                host.add_interface(f"eth{index}", f"10.{index}.0.{n}/24", network=f"n{index}")
        return hosts

    def launch(self, hosts, *steps, each=None, environment=None, **settings):
        """Settings are given by their keys. `each` has more of them for each rank."""
        root = f"{hosts[0].addresses[0]}:{next(PORTS)}"
        ranks = []
        for rank, host in enumerate(hosts):
            own = {"provider": "tcp", "root": root, **settings, **(each[rank] if each else {})}
            env = {f"PP_{key.upper()}": str(value) for key, value in own.items()}
            env |= environment or {}
            ranks.append(self.start([MOVER, *steps], by_hand(rank, len(hosts), root) | env, host))
        return ranks

    def assert_pause_without_libfabric(self, ranks):
        for rank in ranks:
            rank.expect("paused")
            with open(f"/proc/{rank.process.pid}/maps") as maps:
                self.assertNotRegex(maps.read(), "libfabric|libibverbs")
        for rank in ranks:
            rank.tell()
        self.assert_exits(ranks)

    def move(self, hosts, *steps, **settings):
        before = hosts[0].bytes_sent(), hosts[-1].bytes_received()
        ranks = self.launch(hosts, *steps, **settings)
        self.assert_exits(ranks)
        after = hosts[0].bytes_sent(), hosts[-1].bytes_received()
        return Outcome([dict(line.split(" ", 1) for line in rank.output.splitlines())
                        for rank in ranks], "".join(rank.errors for rank in ranks),
                       *({name: (new[name] - old[name]) / 2**20 for name in new}
                         for old, new in zip(before, after)))
