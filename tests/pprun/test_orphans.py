"""However a job is ended, its ranks and their children are gone within 10 s."""

import contextlib
import os
import signal

from lab import wait_until

from .cluster import ClusterTest
from .support import PprunTest, sh

COMPUTE = "while :; do :; done"

# Immune to every signal that can be ignored, with a child and a grandchild in another session.
# Rank 1 computes, and the others sleep.
STUBBORN = f"""trap '' INT TERM HUP QUIT PIPE
sleep 1000 &
setsid sh -c 'sleep 1000 & echo ready; wait' &
if [ $PP_RANK = 1 ]; then exec nice sh -c '{COMPUTE}'; fi
wait"""


class OrphanTest(PprunTest):
    def start_stubborn(self, script=STUBBORN, env=None):
        job = self.start("-n2", *sh(script), env=env)
        self.read_until(job.stdout, b"ready\n", 2)
        return job

    def computing(self):
        return [each for each in self.job_processes() if each.arguments[2:] == [COMPUTE]]

    def daemon_of_rank_1(self):
        wait_until(self.computing, "rank 1 to compute")
        return next(each for each in self.job_processes() if each.pid == self.computing()[0].parent)

    def assert_ends(self, job, status):
        self.assert_all_gone_soon()
        return self.finish(job, status).stderr.decode()

    def test_after_ctrl_c(self):
        job = self.start_stubborn()
        os.killpg(job.pid, signal.SIGINT)
        self.assert_ends(job, 130)

    def test_after_ctrl_c_twice(self):
        job = self.start_stubborn("trap 'echo heard' INT; trap '' TERM; setsid sleep 1000 &\n"
                                  "echo ready; while :; do sleep 0.1; done")
        os.killpg(job.pid, signal.SIGINT)
        self.read_until(job.stdout, b"heard\n")
        os.killpg(job.pid, signal.SIGINT)
        self.assert_ends(job, 130)

    def test_after_sigkill_of_pprun(self):
        job = self.start_stubborn()
        job.kill()
        self.assert_ends(job, -9)

    def test_after_sigkill_of_a_daemon(self):
        job = self.start_stubborn()
        os.kill(self.daemon_of_rank_1().pid, signal.SIGKILL)
        self.assertRegex(self.assert_ends(job, 1), "lost host .*daemon died")

    def test_after_sigkill_of_a_daemons_reaper(self):
        job = self.start_stubborn()
        os.kill(self.daemon_of_rank_1().parent, signal.SIGKILL)
        self.assertIn("lost host", self.assert_ends(job, 1))

    def test_after_sigkill_of_every_pprun_process_at_once(self):
        job = self.start_stubborn(STUBBORN.replace("setsid ", ""))
        launchers = [job.pid] + [each.pid for each in self.job_processes()
                                 if each.arguments[1:] == ["--daemon"]]
        # Stopped first, so that none of them can clean up for another.
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in launchers:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        self.assert_ends(job, -9)

    def test_after_success(self):
        self.output("-n2", *sh("setsid sleep 1000 >&- 2>&- & sleep 1000 &"))
        self.assertEqual(self.job_processes(), [])


class OrphanOverSshTest(ClusterTest, OrphanTest):
    def test_after_ssh_is_killed(self):
        job = self.start_stubborn()
        ssh, = (each for each in self.login.processes() if each.arguments[:2] == ["ssh", "node2"])
        os.kill(ssh.pid, signal.SIGKILL)
        self.assertIn("lost host node2", self.assert_ends(job, 1))

    def test_after_the_network_goes_silent(self):
        job = self.start_stubborn(env={"PP_PEER_TIMEOUT": "1s"})
        self.nodes[1].cut()
        self.assertIn("lost host node2: it has stopped answering", self.assert_ends(job, 1))
