"""The process around the library: closed standard descriptors, dlclose and valgrind."""

import os

from .support import PPRUN, JobTest, by_hand

CLOSED_STDIO, PLUGIN_HOST, LIBRARY, READ_EVERYTHING = (
    os.environ[name] for name in ("CLOSED_STDIO", "PLUGIN_HOST", "LIBRARY", "READ_EVERYTHING"))


class ClosedStdio(JobTest):
    def assert_stay_closed(self, provider, *arguments):
        root = self.new_root()
        # Start-up links rank 0 with the others, so links between those are made only afterwards.
        closed = "012", "1", "012", "02"
        self.assert_exits([self.start([CLOSED_STDIO, digits, *arguments],
                                      by_hand(rank, 4, root, PP_PROVIDER=provider,
                                              PP_TRACE=str(self.home / "trace")))
                           for rank, digits in enumerate(closed)])

    def test_they_stay_closed_on_shm(self):
        self.assert_stay_closed("shm")

    def test_they_stay_closed_on_tcp(self):
        self.assert_stay_closed("tcp")

    def test_they_take_no_write_on_a_provider_that_makes_its_own_connections(self):
        self.assert_stay_closed("ofi:tcp;ofi_rxm", "placeholders")


class Unloading(JobTest):
    def test_the_library_can_be_loaded_again_under_pprun(self):
        for provider in "shm", "tcp":
            with self.subTest(provider=provider):
                job = self.start([PPRUN, "-n", "2", "--provider", provider, PLUGIN_HOST, LIBRARY])
                self.assert_one_job([job], 2)


class Memcheck(JobTest):
    def run_checked(self, *arguments):
        """Only rank 1 runs under valgrind, as is usual when one rank is being debugged."""
        root = self.new_root()
        valgrind = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full"]
        return [self.start([*prefix, READ_EVERYTHING, *arguments],
                           by_hand(rank, 2, root, PP_PROVIDER="shm"))
                for rank, prefix in enumerate([[], valgrind])]

    def test_it_is_silent_on_a_correct_program(self):
        ranks = self.run_checked()
        self.assert_one_job(ranks)
        self.assertEqual(ranks[1].errors, "")

    def test_it_still_finds_a_byte_of_a_region_that_nobody_wrote(self):
        ranks = self.run_checked("wrong")
        self.assert_exits(ranks[1:], 9)
        self.assertIn("uninitialised value", ranks[1].errors)
