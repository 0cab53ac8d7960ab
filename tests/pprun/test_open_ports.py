"""pprun warns of a rank that exits with a port that it started and did not close."""

import os
import re
import signal

from .support import HOST, PprunTest, sh

STEPS = os.environ["PORT_STEPS"]


class OpenPortTest(PprunTest):
    def warned(self, size, steps, status=0):
        errors = self.error(f"-n{size}", STEPS, *steps.split(), status=status)
        return sorted(map(int, re.findall(r"warning: rank (\d+) .* pp_close", errors)))

    def test_the_rank_is_named_and_the_status_stays(self):
        self.assertEqual(self.error("-n3", STEPS, "start", "0:close", "2:close", status=0),
                         f"pprun: warning: rank 1 on {HOST} exited without calling pp_close; "
                         "what it sent last may be lost\n")

    def test_a_job_of_one_rank_is_warned_too(self):
        self.assertEqual(self.warned(1, "start"), [0])

    def test_ports_that_were_closed_or_never_started_need_no_warning(self):
        self.output("-n24", STEPS, "start", "close", "open")

    def test_a_rank_that_leaves_is_no_failure(self):
        self.output("-n3", STEPS, "start", "1:leave", "0:close", "2:close")

    def test_every_port_of_a_process_counts(self):
        self.assertEqual(self.warned(2, "start start close close"), [])
        self.assertEqual(self.warned(2, "start start close 0:close"), [1])
        self.assertEqual(self.warned(2, "start open close 1:close"), [0])

    def test_every_process_of_a_script_counts(self):
        self.assertIn("warning: rank 0",
                      self.error("-n1", *sh('"$0" start; "$0" start close'), STEPS, status=0))

    def test_the_rank_is_ppruns_even_in_a_job_of_its_own(self):
        script = '[ $PP_RANK = 0 ] || PP_RANK=0 PP_SIZE=1 "$0" start'
        self.assertIn("warning: rank 1", self.error("-n2", *sh(script), STEPS, status=0))

    def test_a_failure_is_reported_alone(self):
        self.assertEqual(self.warned(1, "start fail", status=3), [])
        self.assertEqual(self.warned(1, "start die", status=128 + signal.SIGKILL), [])

    def test_an_abort_with_code_0_is_no_mistake_on_any_rank(self):
        self.assertEqual(self.warned(4, "start 3:abort pause"), [])

    def test_an_exit_that_pprun_has_asked_for_needs_no_warning(self):
        job = self.start("-n2", STEPS, "start", "pause")
        self.read_until(job.stdout, b"ready\n", 2)
        job.terminate()
        self.assertEqual(self.finish(job, 128 + signal.SIGTERM).stderr, b"")

    def test_past_eight_ranks_of_a_host_are_counted(self):
        errors = self.error("-n11", STEPS, "start", "meet", status=0)
        self.assertEqual(errors.count("warning: rank"), 8)
        self.assertIn(f"and 3 more on {HOST} exited without calling pp_close", errors)
