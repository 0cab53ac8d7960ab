"""`auto` on hosts that have no RDMA device. test_verbs.sh has the cases where some do."""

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

    def test_whoever_asked_for_tcp_gets_none(self):
        for settings in {"provider": "auto", "disable_verbs": "on"}, {"provider": "verbs,tcp"}:
            outcome = self.move([self.a, self.b], "show=provider:0", **settings)
            self.assertEqual((outcome.shown[-1]["provider:0"], outcome.errors), ("tcp", ""))

    def test_a_job_on_one_host_needs_no_fallback_and_no_libfabric(self):
        ranks = self.launch([self.a] * 2, "pause", provider="auto", tcp_fallback="off")
        for rank in ranks:
            rank.expect("paused")
            with open(f"/proc/{rank.process.pid}/maps") as maps:
                self.assertNotRegex(maps.read(), "libfabric|libibverbs")
        for rank in ranks:
            rank.tell()
        self.assert_exits(ranks)
        self.assertEqual([rank.errors for rank in ranks], ["", ""])

    def test_without_tcp_fallback_every_rank_fails_at_start(self):
        ranks = self.launch([self.a, self.b], provider="auto", each=[{}, {"tcp_fallback": "off"}])
        self.assert_fail(ranks, "no RDMA path to rank 0, and tcp_fallback is off.* RDMA device")

    def test_ranks_with_no_provider_in_common_name_both_lists(self):
        ranks = self.launch([self.a, self.b], each=[{"provider": "shm,verbs"}, {"provider": "tcp"}])
        self.assert_fail(ranks, r"rank 0 \(provider=shm,verbs, but for verbs it has no .*RDMA "
                                r"device.*\) and rank 1 \(provider=tcp\)")
