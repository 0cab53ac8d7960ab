"""What the tests that drive loss_reporter.c share."""

import os
import re

from .support import JobTest

LOSS_REPORTER = os.environ["LOSS_REPORTER"]


class LossTest(JobTest):
    def await_all(self, ranks):
        for rank in ranks:
            rank.expect("waiting")

    def assert_lost(self, reporters, lost, reason=""):
        """The ranks run to their ends, and each reports exactly the ranks in `lost`, once."""
        for loss_reporter in reporters:
            loss_reporter.close_stdin()
        self.assert_exits(reporters)
        for loss_reporter in reporters:
            heard = re.findall(r"^lost (\d+): (.*)", loss_reporter.output, re.M)
            self.assertCountEqual([int(rank) for rank, _ in heard], lost, loss_reporter.output)
            for _, message in heard if reason else ():
                self.assertRegex(message, reason)
