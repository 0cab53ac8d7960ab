"""Which progress threads a rank has, and where they run, on a host with two nodes and two NICs."""

import os
import subprocess
from pathlib import Path

from lab import Lab, wait_until

from .support import BUILD, LabTest
from .sysfs import Sysfs, write

COMPUTER = BUILD / "tests/bin/computer"
CPUS = sorted(os.sched_getaffinity(0))
LIBRARY_THREADS = "pp-lifelines", "pp-background", "pp-free"


def progress_threads(pid):
    """Each one's name, and the CPUs that it may use."""
    names = {int(task.name): (task / "comm").read_text().strip()
             for task in Path(f"/proc/{pid}/task").iterdir()}
    return sorted((name, sorted(os.sched_getaffinity(thread))) for thread, name in names.items()
                  if name.startswith("pp-") and name not in LIBRARY_THREADS)


class Pollers(LabTest):
    @classmethod
    def setUpClass(cls):
        cls.hosts = cls.make_hosts(cls.enterClassContext(Lab()), 2, 2)
        sysfs, nodes = Sysfs(cls.hosts[0]), Path(cls.hosts[0].folder, "nodes")
        for node, cpu in enumerate((CPUS[0], CPUS[-1])):
            write(nodes / f"node{node}/cpu{cpu}")
            sysfs.put_on_card(f"eth{node}", sysfs.card(f"0000:0{node + 1}:00.0", node))
        cls.hosts[0].run(["mount", "--bind", nodes, "/sys/devices/system/node"])

    def assert_threads(self, expected, **variables):
        ranks = [host.popen([COMPUTER], text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                            env={"PP_RANK": str(rank), "PP_SIZE": "2", "PP_PROVIDER": "tcp",
                                 "PP_ROOT": "10.99.0.1:4000", "PP_SECRET": "for the lab alone",
                                 "PP_DEVICES": "eth0,eth1", **variables})
                 for rank, host in enumerate(self.hosts)]
        for rank in ranks:
            self.enterContext(rank)
            self.addCleanup(rank.kill)
        self.assertEqual([rank.stdout.readline() for rank in ranks], ["arrived\n"] * 2)
        # A thread binds itself, once it gets to run.
        wait_until(lambda: progress_threads(ranks[0].pid) == expected, f"the threads {expected}")
        for rank in ranks:
            rank.stdin.close()
        self.assertEqual([rank.wait(60) for rank in ranks], [0, 0])

    def test_each_device_has_a_poller_on_its_node(self):
        self.assert_threads([("pp-eth0", CPUS[:1]), ("pp-eth1", CPUS[-1:])],
                            PP_PROGRESS_THREADS="1", PP_LANES="2")

    def test_further_threads_take_the_devices_in_turn(self):
        self.assert_threads([("pp-eth0", CPUS[:1])] * 2 + [("pp-eth1", CPUS[-1:])],
                            PP_PROGRESS_THREADS="3", PP_LANES="2")

    def test_with_it_off_one_thread_serves_all_devices_from_anywhere(self):
        self.assert_threads([("pp-progress", CPUS)],
                            PP_PROGRESS_THREADS="1", PP_POLLER_PER_DEVICE="off")
