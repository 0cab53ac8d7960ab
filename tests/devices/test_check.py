"""`ppinfo --check` on three hosts with two rails."""

import json

from lab import Lab

from .support import PPINFO, PPRUN, LabTest

ALL_OK = """\
tcp {0}  node1  node2  node3
node1     -      ok     ok
node2     ok     -      ok
node3     ok     ok     -
"""
NODE2_CUT = """\
tcp eth1  node1  node2  node3
node1     -      FAIL   ok
node2     FAIL   -      FAIL
node3     ok     FAIL   -
"""
DEVICES = {"PP_DEVICES": "^admin", "PP_DISABLE_VERBS": "on"}
# Long enough for the rails that work, on a loaded machine.
TIMEOUT = ["--timeout", "2s"]


class Check(LabTest):
    @classmethod
    def setUpClass(cls):
        cls.hosts = cls.make_hosts(cls.enterClassContext(Lab(mtu=9000)), 3, 2)

    def failures(self, *options):
        """On the first two hosts. Gives the reason for each (host, device, host) that failed."""
        ranks = self.run_job(self.hosts[:2], [PPINFO, "--check", "--json", *options], **DEVICES)
        self.assertEqual([rank.returncode for rank in ranks], [1, 1], ranks)
        self.assertEqual(ranks[1].stdout, "")
        report = json.loads(ranks[0].stdout)
        self.assertFalse(report["ok"])
        return {(check["from"]["host"], check["from"]["device"], (check["to"] or {}).get("host")):
                check["reason"] for check in report["checks"] if not check["ok"]}

    def test_pprun_prints_a_matrix_for_each_rail_and_passes_on_the_status(self):
        for host in self.hosts[1:]:
            host.start_sshd()
        command = [PPRUN, "-H", "node1:2,node2,node3", PPINFO, "--check"]
        result = self.hosts[0].run(command, env=DEVICES)
        self.assertEqual((result.stdout, result.stderr), (
            f"{ALL_OK.format('eth0')}\n{ALL_OK.format('eth1')}\nAll 12 checks passed\n", ""))

        self.hosts[1].cut("eth1")
        self.addCleanup(self.hosts[1].ip, "neighbour flush all")
        self.addCleanup(self.hosts[0].ip, "neighbour flush all")
        self.addCleanup(self.hosts[1].mend, "eth1")
        result = self.hosts[0].run(command + TIMEOUT, env=DEVICES, check=False)
        self.assertIn(f"{ALL_OK.format('eth0')}\n{NODE2_CUT}\n", result.stdout)
        self.assertRegex(result.stdout, r"\ntcp +node3 eth1 +node2 eth1 +.*10\.2\.0\.2")
        self.assertIn("4 of 12 checks failed", result.stdout)
        self.assertEqual(result.returncode, 1)

    def test_it_tells_a_firewall_from_a_switch_that_drops_large_packets(self):
        for host, rule in zip(self.hosts, ["iif eth0 tcp flags == syn reject with tcp reset",
                                           "iif eth1 meta length > 1500 drop"]):
            host.nft("table inet t { chain c { type filter hook input priority 0; %s; }; }" % rule)
            self.addCleanup(host.nft, "")
        failures = self.failures(*TIMEOUT)
        self.assertIn("firewall", failures.pop(("node2", "eth0", "node1")))
        self.assertIn("MTU", failures.pop(("node1", "eth1", "node2")))
        self.assertIn("MTU", failures.pop(("node2", "eth1", "node1")))
        self.assertEqual(failures, {})

    def test_a_job_that_cannot_start_gives_one_error(self):
        ranks = self.run_job(self.hosts[:2], [PPINFO, "--check", "--json"], PP_PROVIDER="shm")
        self.assertEqual([rank.returncode for rank in ranks], [1, 1])
        self.assertIn("no provider joins", json.loads(ranks[0].stdout + ranks[1].stdout)["error"])

    def test_a_port_that_is_down_fails_the_check(self):
        self.hosts[1].ip("link set eth0 down")
        self.addCleanup(self.hosts[1].wait_for_carrier, "eth0")
        self.addCleanup(self.hosts[1].ip, "link set eth0 up")
        self.assertEqual(self.failures(), {("node2", "eth0", None): "it is down"})

    def test_on_one_host_the_ranks_try_each_other(self):
        for provider in "shm", "tcp", "ofi:tcp;ofi_rxm":
            with self.subTest(provider):
                report = json.loads(self.hosts[0].run(
                    [PPRUN, "-n3", "--provider", provider, PPINFO, "--check", "--json"]).stdout)
                self.assertEqual(
                    sorted((check["provider"], check["from"]["rank"], check["to"]["rank"],
                            check["ok"]) for check in report["checks"]),
                    [(provider, a, b, True) for a in range(3) for b in range(3) if a != b])
