"""`auto` on hosts that have no working RDMA device. test_verbs.sh has the other cases."""

import os

from devices.sysfs import ACTIVE, Sysfs

from .support import RailsTest


class Fallback(RailsTest):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.add_hosts(1)

    def test_the_job_gets_one_warning_with_the_reason(self):
        outcome = self.move([self.a, self.a, self.b, self.b], "show=provider:0", provider="auto")
        self.assertEqual(outcome.shown[-1]["provider:0"], "tcp")
        self.assertRegex(outcome.errors,
                         r"\A.*falling back to tcp.* no (usable )?RDMA device.*\n\Z")

    def test_one_rank_of_a_host_warns_of_a_roce_port_with_no_address(self):
        sysfs = Sysfs(self.a)
        for n, addresses in enumerate([["10.9.0.1/24"], []]):
            card = sysfs.card(f"0000:4{n}:00.0", node=0)
            sysfs.interface(f"ens{n}", *addresses, card=card)
            sysfs.rdma(f"mlx5_{n}", card, [ACTIVE, f"ens{n}"])
        # No link can be made on the mock, so the job fails once it has chosen its devices.
        ranks = self.launch([self.a] * 2, provider="verbs",
                            environment={"LD_LIBRARY_PATH": os.environ["MOCK_RDMA_CORE"]})
        self.assert_fail(ranks, "provider")
        self.assertEqual([rank.errors.count("ens1 has no IP address, which RoCE needs; if that")
                          for rank in ranks], [1, 0])

    def test_whoever_asked_for_tcp_gets_none(self):
        for settings in {"provider": "auto", "disable_verbs": "on"}, {"provider": "verbs,tcp"}:
            outcome = self.move([self.a, self.b], "show=provider:0", **settings)
            self.assertEqual((outcome.shown[-1]["provider:0"], outcome.errors), ("tcp", ""))

    def test_a_job_on_one_host_needs_no_fallback_and_no_libfabric(self):
        ranks = self.launch([self.a] * 2, "pause", provider="auto", tcp_fallback="off")
        self.assert_pause_without_libfabric(ranks)
        self.assertEqual([rank.errors for rank in ranks], ["", ""])

    def test_without_tcp_fallback_every_rank_fails_at_start(self):
        ranks = self.launch([self.a, self.b], provider="auto", each=[{}, {"tcp_fallback": "off"}])
        self.assert_fail(ranks, "no RDMA path to rank 0, and tcp_fallback is off.* RDMA device")

    def test_ranks_with_no_provider_in_common_name_both_lists(self):
        ranks = self.launch([self.a, self.b], each=[{"provider": "shm,verbs"}, {"provider": "tcp"}])
        self.assert_fail(ranks, r"rank 0 \(provider=shm,verbs, but for verbs it has no .*RDMA "
                                r"device.*\) and rank 1 \(provider=tcp\)")
