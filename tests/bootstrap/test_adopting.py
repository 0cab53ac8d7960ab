"""Start-up through the program's own exchange, which these tests play. It runs in the lab because
such ranks offer each other every address of their host."""

from .loss_support import LOSS_REPORTER, LossTest
from .support import JOINER, PPRUN, LabTest, by_hand


class Adopting(LabTest, LossTest):
    def setUp(self):
        super().setUp()
        self.hosts = self.lab.add_cluster(2)

    def adopt(self, claims, *steps, env=None, program=JOINER, tamper=lambda records: None):
        """Starts a rank for each claim, and carries one exchange."""
        ranks = [self.start([program, f"adopt={claim}/{len(claims)}", *steps], env,
                            self.hosts[index % 2]) for index, claim in enumerate(claims)]
        records = [bytearray.fromhex(rank.expect("exchange")) for rank in ranks]
        self.assertEqual(len(set(map(len, records))), 1)
        tamper(records)
        for rank in ranks:
            rank.tell(b"".join(records))
        return ranks

    def assert_exchanged_once(self, ranks):
        self.assertEqual([rank.output.count("exchange") for rank in ranks], [1] * len(ranks))

    def test_it_needs_no_secret_and_ignores_launchers(self):
        ranks = self.adopt(range(12), "gather=1000", env=by_hand(5, 99, "nowhere:1"))
        self.assert_one_job(ranks)
        self.assert_exchanged_once(ranks)
        self.assertFalse((self.lab.home / ".config").exists())

    def test_abort_ends_ranks_that_compute(self):
        self.assert_exits(self.adopt(range(12), "11:abort=7", "compute"), 7)

    def test_every_survivor_hears_of_a_death(self):
        ranks = self.adopt(range(4), "wait", "hear=1", program=LOSS_REPORTER)
        self.await_all(ranks)
        ranks[0].end()
        self.assert_lost(ranks[1:], [0])

    def test_a_job_on_one_host_listens_on_loopback_alone(self):
        self.hosts[1] = self.hosts[0]
        ranks = self.adopt(range(3), "wait", "hear=1", program=LOSS_REPORTER)
        self.await_all(ranks)
        self.assertEqual(self.hosts[0].run(["ss", "-Htln"]).stdout.count("%lo:"), 3)
        self.assertEqual(self.hosts[0].run(["ss", "-Htln"]).stdout.count("LISTEN"), 3)
        ranks[0].end()
        self.assert_lost(ranks[1:], [0])

    def test_abort_has_pprun_end_the_processes_that_took_no_part(self):
        job = self.start([PPRUN, "-n", "1", JOINER, "adopt=0/1", "abort=0", ":",
                          "-n", "1", JOINER, "compute"], host=self.hosts[0])
        self.assert_exits([job])

    def test_a_rank_that_fails_still_takes_part_in_the_exchange(self):
        # The one port of the range is taken.
        self.hosts[0].start_sshd()
        ranks = self.adopt(range(2), env={"PP_PORT_RANGE": "22"})
        self.assert_fail(ranks[:1], "every port of port_range")
        self.assert_fail(ranks[1:], "rank 0 could not listen")
        self.assert_exchanged_once(ranks)

    def test_a_duplicate_rank_fails_on_every_rank(self):
        self.assert_fail(self.adopt([0, 1, 1]), "record 2 .* is from rank 1 of 3")

    def test_another_wire_version_fails_on_every_rank(self):
        def change_version(records):
            records[2][:4] = (999).to_bytes(4, "little")

        self.assert_fail(self.adopt(range(3), tamper=change_version), "rank 2 has wire version 999")

    def test_an_exchange_that_fails_is_reported(self):
        rank = self.start([JOINER, "adopt=0/2"], host=self.hosts[0])
        self.assert_fail([rank], "the program's exchange failed on rank 0: peer lost")
