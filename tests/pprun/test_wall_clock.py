"""No timeout of pprun's depends on the wall clock, which NTP or an operator may step."""

import os
import time

from .support import PprunTest, sh


def jumping(direction):
    return {"LD_PRELOAD": os.environ["JUMPING_CLOCK"], "CLOCK_JUMP": str(direction)}


class WallClockTest(PprunTest):
    def test_no_timeout_expires_early_when_the_clock_jumps_forward(self):
        output = self.output("--rsh", self.shell('sleep 0.1; exec sh -c "$2"'), "-H", "a",
                             "--timeout", "1h", *sh("sleep 0.1; date +%s"), env=jumping(1))
        self.assertGreater(int(output), time.time() + 3600, "the clock did not jump")

    def test_timeouts_expire_when_the_clock_jumps_back(self):
        self.pprun("--timeout", "300ms", *sh("trap '' TERM; exec sleep 1000"), env=jumping(-1),
                   status=124)
        self.assertIn("not ready in time",
                      self.error("--rsh", self.shell("exec sleep 1000"), "-H", "a", "-x",
                                 "PP_BOOTSTRAP_TIMEOUT=100ms", "true", env=jumping(-1), status=1))
