"""What pprun --timeout says of each rank."""

import re

from pprun.support import HOST

from .support import STUCK, ObservingTest

OUTSIDE = "is outside the library, or in a callback"
UNLINKED = "is not linked with parcelport, or has not called pp_open"


def job(*ranks, options=()):
    """Each rank is how it gets stuck, then the patterns of its lines."""
    lines = []
    for number, (_, *said) in enumerate(ranks):
        lines += [line if line[0] == " " else f"rank {number} on {re.escape(HOST)} {line}"
                  for line in said]
    return [*options, f"-n{len(ranks)}", STUCK, *(rank[0] for rank in ranks)], lines


def needs(what, rank=0):
    return f"  from rank {rank} it needs {what}"


class Stuck(ObservingTest):
    def test_a_collective_names_the_partner(self):
        self.assert_stuck(*(job(("outside", OUTSIDE), (name, f"waits in pp_{name} for rank 0"))
                            for name in ("barrier", "allreduce", "quiesce", "close")))

    def test_traffic_names_the_peer_and_what_it_owes(self):
        self.assert_stuck(
            job(("outside", OUTSIDE),
                ("flood", "waits in pp_send for rank 0",
                 needs(r"(credit|room on the link) for \d+ frames")),
                ("large", "waits in pp_send for rank 0", needs("the rendezvous of 1 parcel")),
                ("wait", "waits in pp_wait"),
                ("calls", "waits in pp_wait", needs(r"the answers to 3 calls \(first 'no\?te'\)"))),
            job(("outside", OUTSIDE),
                ("flood", "waits in pp_send for rank 0", needs(r"credit for \d+ frames")),
                options=["--provider=tcp", "-x", "PP_CREDIT_WINDOW=8K"]),
            job(("placer", "waits in pp_wait",
                 needs(r"the rest of a parcel for 'no\?te' \(which the placer here puts off\)", 1)),
                ("flush", "waits in pp_flush for rank 0", needs("the rendezvous of 1 parcel"))))

    def test_ranks_that_do_not_block_are_told_apart(self):
        self.assert_stuck(
            job(("poll", "polls with pp_progress"),
                ("stopped", "is stopped, by a signal or a debugger"),
                ("descriptor", "polls with pp_progress"),
                ("callback", OUTSIDE),
                ("helped", "has only a progress thread at work")),
            job(("closed", "has closed its port")))

    def test_start_up_names_the_ranks_that_are_missing(self):
        arguments, lines = job(("wait", "waits in pp_start for ranks 1, 3, 4"),
                               ("opened", "is outside the library, and has not called pp_start"),
                               ("wait", "waits in pp_start for rank 0"),
                               ("exit", "has ended"))
        self.assert_stuck(
            ([*arguments, ":", "-n1", "sleep", "1000"], [*lines, f"rank 4 on .* {UNLINKED}"]),
            job(("impatient", "could not start: rank 1 did not reach .*"), ("exit", "has ended")),
            (["-n3", "sleep", "1000"], [f"each of ranks 0-2 on .* {UNLINKED}"]))

    def test_each_lane_and_thread_is_named(self):
        lanes = ["-x", "PP_LANES=2"]
        self.assert_stuck(
            job(("outside", OUTSIDE), ("quiesce", "waits in pp_quiesce for rank 0 on lane 0"),
                options=lanes),
            job(("outside", OUTSIDE),
                ("threads", *["waits in (pp_barrier for rank 0 on lane 0|pp_wait on lane 1)"] * 2),
                options=lanes),
            job(("outside", OUTSIDE),
                ("threads", "waits(?=.*pp_wait)(?=.*pp_barrier for rank 0) in .*, "
                            "and on another thread in .*"),
                options=["-x", "PP_THREADS=multi"]))

    def test_a_rank_behind_a_script_is_heard(self):
        self.assert_stuck((["-n2", "sh", "-c", '"$0" stopped barrier; true', STUCK],
                           ["rank 0 on .* is stopped, .*",
                            "rank 1 on .* waits in pp_barrier for rank 0"]))
