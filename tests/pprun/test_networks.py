"""Programs that use the library, launched with no option set on networks as they really are."""

import os

from .cluster import LabTest
from .support import PprunTest, lines, sh

MEET = os.environ["MEET"]

FIREWALL = """table inet firewall { chain input {
    type filter hook input priority 0; policy drop
    iif lo accept
    ct state established,related accept
    meta l4proto ipv6-icmp accept
    tcp dport { 22, 50000-50019 } accept
}; }"""


class OneHostTest(PprunTest):
    def test_eight_jobs_start_at_once_and_again_straight_away(self):
        for _ in range(2):
            for job in [self.start("-n2", MEET) for _ in range(8)]:
                self.assertEqual(lines(self.finish(job).stdout), ["0 self shm", "1 shm self"])

    def test_provider_chooses_what_carries_the_parcels(self):
        self.assertEqual(lines(self.output("-n2", "--provider", "tcp", MEET)),
                         ["0 self tcp", "1 tcp self"])

    def test_a_rank_can_run_one_program_after_another(self):
        self.assertEqual(len(lines(self.output("-n2", *sh('"$0" && "$0"'), MEET))), 4)

    def test_other_launchers_variables_mislead_nothing(self):
        outer = {"PP_RANK": "5", "PP_SIZE": "6", "PP_ROOT": "127.0.0.1:1", "PMI_RANK": "5",
                 "PMI_SIZE": "6", "PMI_FD": "9", "PMIX_RANK": "5", "PMIX_NAMESPACE": "outer",
                 "RANK": "5", "WORLD_SIZE": "6", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1",
                 "SLURM_PROCID": "5", "SLURM_NTASKS": "6", "SLURM_STEP_ID": "0"}
        self.assertEqual(lines(self.output("-n2", MEET, env=outer)), ["0 self shm", "1 shm self"])


class NetworkTest(LabTest):
    """pprun starts on host a, with two ranks there and two on b."""

    options = ["-H", "a:2,b:2", "-x", "PP_DISABLE_VERBS=on"]

    def make_hosts(self, *interfaces):
        """Each interface is a name, an address with {} for the host's number, and a network."""
        self.hosts = [self.lab.add_host(name) for name in "ab"]
        self.login = self.hosts[0]
        for number, host in enumerate(self.hosts, 1):
            for name, address, network in interfaces:
                host.add_interface(name, address.format(number), network=network)
        self.hosts[1].start_sshd()

    def assert_ranks_meet(self, *command):
        self.assertEqual(lines(self.output(*command or [MEET])),
                         ["0 self shm tcp tcp", "1 shm self tcp tcp",
                          "2 tcp tcp self shm", "3 tcp tcp shm self"])

    def test_ranks_use_shm_within_a_host_and_tcp_between_hosts(self):
        self.make_hosts(("eth0", "10.1.0.{}/24", "lan"))
        self.assert_ranks_meet()

    def test_every_host_has_a_docker0_with_the_same_address(self):
        self.make_hosts(("docker0", "172.17.0.1/16", None), ("cni0", "10.42.0.1/24", None),
                        ("eth0", "10.1.0.{}/24", "lan"))
        self.assert_ranks_meet()

    def test_a_hosts_own_name_resolves_to_127_0_1_1(self):
        self.make_hosts(("eth0", "10.1.0.{}/24", "lan"))
        self.hosts[0].set_etc_hosts("127.0.0.1 localhost\n127.0.1.1 a\n10.1.0.2 b\n")
        self.hosts[1].set_etc_hosts("127.0.0.1 localhost\n127.0.1.1 b\n")
        self.assert_ranks_meet()

    def test_a_libfabric_provider_obeys_devices_and_port_range(self):
        self.make_hosts(("eth0", "10.9.0.{}/24", None), ("eth1", "10.1.0.{}/24", "lan"))
        for host in self.hosts:
            host.nft(FIREWALL)
        output = self.output("--provider", "shm,ofi:tcp;ofi_rxm", MEET,
                             env={"PP_PORT_RANGE": "50000-50019", "PP_DEVICES": "eth1"})
        self.assertEqual(lines(output.replace(b"ofi:tcp;ofi_rxm", b"rxm")),
                         ["0 self shm rxm rxm", "1 shm self rxm rxm",
                          "2 rxm rxm self shm", "3 rxm rxm shm self"])

    def test_libfabrics_shm_joins_no_two_hosts(self):
        self.make_hosts(("eth0", "10.1.0.{}/24", "lan"))
        self.assertIn("no provider joins", self.error("--provider", "ofi:shm", MEET, status=1))

    def test_ipv6_only(self):
        self.make_hosts(("eth0", "fd00::{}/64", "lan"))
        self.assert_ranks_meet()

    def test_loopback_only(self):
        self.login, self.options = self.lab.add_host("alone"), ["-n2", "--provider", "tcp"]
        self.assertEqual(lines(self.output(MEET)), ["0 self tcp", "1 tcp self"])

    def test_interfaces_come_in_a_different_order_and_some_lead_nowhere(self):
        self.make_hosts()
        a, b = self.hosts
        a.add_interface("eth0", "192.168.7.1/24", network="rack-a")
        a.add_interface("eth1", "10.1.0.1/24")
        b.add_interface("eth0", "10.1.0.2/24")
        b.add_interface("eth1", "192.168.7.2/24", network="rack-b")
        self.assert_ranks_meet()

    def test_the_ranks_need_no_way_back_to_pprun(self):
        self.make_hosts(("eth0", "10.1.0.{}/24", "lan"))
        self.hosts[0].start_sshd()
        self.login = self.lab.add_host("login", "10.1.0.9/24")
        self.login.nft(FIREWALL.replace("tcp dport { 22, 50000-50019 } accept", ""))
        self.assert_ranks_meet()

    def test_rank_0_comes_late(self):
        self.make_hosts(("eth0", "10.1.0.{}/24", "lan"))
        self.assert_ranks_meet(*sh('[ $PP_RANK = 0 ] && sleep 1; exec "$0"'), MEET)

    def test_a_firewall_is_named_by_host_and_port_and_passed_with_port_range(self):
        self.make_hosts(("eth0", "10.1.0.{}/24", "lan"))
        for host in self.hosts:
            host.nft(FIREWALL)
            # So that no port is open by luck.
            host.run(sh("echo 32768 49999 >/proc/sys/net/ipv4/ip_local_port_range"))
        self.assertRegex(self.error("env", "PP_BOOTSTRAP_TIMEOUT=2s", MEET, status=1),
                         r"10\.1\.0\.1:\d+")
        for _ in range(2):
            self.assert_ranks_meet("-x", "PP_PORT_RANGE=50000-50019", MEET)

    def test_pp_abort_ends_ranks_that_are_outside_the_library(self):
        self.make_hosts(("eth0", "10.1.0.{}/24", "lan"))
        for code in 0, 42:
            self.assertIn(f"rank 3 on b called pp_abort with code {code}",
                          self.error("--keep-going", MEET, str(code), status=code))
            self.assert_all_gone_soon()

    def test_a_crash_is_reported_as_a_crash(self):
        self.make_hosts(("eth0", "10.1.0.{}/24", "lan"))
        self.assertIn("rank 3 on b was killed by signal 6", self.error(MEET, "crash", status=134))
