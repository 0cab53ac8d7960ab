"""What the tests that drive mourner.c share."""

import os
import re

from .support import JobTest

MOURNER = os.environ["MOURNER"]


class Mourning(JobTest):
    def await_all(self, ranks):
        for rank in ranks:
            rank.expect("waiting")

    def assert_lost(self, mourners, lost, reason=""):
        """They run to their ends, and have heard once of each of `lost`, and of no other."""
        for mourner in mourners:
            mourner.let_go()
        self.assert_exits(mourners)
        for mourner in mourners:
            heard = re.findall(r"^lost (\d+): (.*)", mourner.output, re.M)
            self.assertCountEqual([int(rank) for rank, _ in heard], lost, mourner.output)
            for _, sentence in heard if reason else ():
                self.assertRegex(sentence, reason)
