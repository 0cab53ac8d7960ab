"""A rank may exit with its port open, while the libraries below it free their state."""

import contextlib
from pathlib import Path

from lab import wait_until

from .loss_support import LOSS_REPORTER, LossTest
from .support import by_hand


def own_threads(rank):
    names = []
    for thread in Path(f"/proc/{rank.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            names.append((thread / "comm").read_text().strip())
    return [name for name in names if name.startswith("pp-")]


class Exit(LossTest):
    def start_ranks(self, size, *steps, **more):
        root = self.new_root()
        return [self.start([LOSS_REPORTER, *steps], by_hand(rank, size, root, **more))
                for rank in range(size)]

    def test_a_neighbour_may_die_during_an_exit_handler(self):
        ranks = self.start_ranks(3, "barrier", "exit", "wait", "hear=1")
        self.await_all(ranks)
        ranks.pop().end()
        self.assert_lost(ranks, [2])

    def test_an_exit_handler_may_make_links_and_close_the_port(self):
        ranks = self.start_ranks(4, "exit", "1:send=2", "2:receive=1", PP_PROVIDER="tcp")
        self.assert_lost(ranks, [])

    def test_no_thread_is_left_to_poll_libfabric(self):
        ranks = self.start_ranks(2, "barrier", "exit", "wait", PP_PROVIDER="tcp",
                                 PP_PROGRESS_THREADS="2")
        self.await_all(ranks)
        # The kernel lists a thread for a moment after it was joined.
        wait_until(lambda: all(own_threads(rank) == ["pp-lifelines"] for rank in ranks),
                   "the other threads to end", 10)
        self.assert_lost(ranks, [])
