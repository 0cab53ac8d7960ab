"""The lab itself: other tests prove nothing unless its hosts are apart and its faults are real."""

import subprocess
import sys
import unittest
from pathlib import Path

from lab import USER, Lab, require_root, wait_until

CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], 22), float(sys.argv[2]))"


def reaches(host, target, timeout=20.0):
    return host.run([sys.executable, "-c", CONNECT, target, str(timeout)],
                    check=False).returncode == 0


class LabTest(unittest.TestCase):
    def setUp(self):
        self.lab = self.enterContext(Lab())
        self.a, self.b = self.lab.add_cluster(2, sshd=True)

    def test_hosts_share_no_identity(self):
        script = ("hostname; cat /proc/sys/kernel/random/boot_id; stat -c %d /dev/shm; "
                  "readlink /proc/self/ns/pid /proc/self/ns/net")
        a, b = (host.run(["sh", "-c", script]).stdout.split() for host in (self.a, self.b))
        self.assertEqual((a[0], b[0], len(a)), ("node1", "node2", 5))
        self.assertEqual(set(a) & set(b), set())

    def test_plain_ssh_works_for_both_users(self):
        for user in "root", USER:
            answer = self.a.run(["ssh", f"{user}@node2", "echo $(id -un) $(hostname) $HOME"])
            self.assertEqual(answer.stdout, f"{user} node2 {self.lab.folder}/home/{user}\n")

    def test_only_hosts_on_one_network_reach_each_other(self):
        self.a.add_interface("ib0", "fd00::1/64", network="fabric")
        self.b.add_interface("ib0", "fd00::2/64", network="fabric")
        self.lab.add_host("elsewhere", "fd00::3/64", sshd=True)
        self.assertTrue(reaches(self.a, "fd00::2"))
        self.assertFalse(reaches(self.a, "elsewhere", timeout=0.3))

    def test_a_cut_link_is_silent_until_it_is_mended(self):
        self.b.cut()
        self.assertFalse(reaches(self.a, "node2", timeout=0.3))
        self.assertIn("state UP", self.b.run(["ip", "link", "show", "eth0"]).stdout)
        self.b.mend()
        self.assertTrue(reaches(self.a, "node2"))

    def test_a_firewall_guards_one_host(self):
        self.b.nft("table inet t { chain in { type filter hook input priority 0; "
                   "tcp dport 22 drop; }; }")
        self.assertFalse(reaches(self.a, "node2", timeout=0.3))
        self.assertTrue(reaches(self.b, "node1"))

    def test_a_host_keeps_its_own_etc_hosts(self):
        self.a.set_etc_hosts("127.0.1.1 node1\n")
        self.lab.add_host("late", "10.1.0.9/16")
        for host, address in (self.a, "127.0.1.1"), (self.b, "10.1.0.1"):
            self.assertEqual(host.run(["getent", "hosts", "node1"]).stdout.split()[0], address)


class CleanupTest(unittest.TestCase):
    def test_nothing_outlives_a_killed_test(self):
        require_root()
        script = ("import lab, sys; it = lab.Lab(); host = it.add_host('a', sshd=True); "
                  "print(it.folder, host.pid, it.switch.pid, flush=True); sys.stdin.read()")
        with subprocess.Popen([sys.executable, "-c", script], text=True, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as test:
            folder, *pids = test.stdout.readline().split()
            leftovers = [Path(folder), *(Path("/proc", pid) for pid in pids)]
            self.assertTrue(all(path.exists() for path in leftovers))
            test.kill()
        wait_until(lambda: not any(path.exists() for path in leftovers), "the lab to go")


if __name__ == "__main__":
    unittest.main()
