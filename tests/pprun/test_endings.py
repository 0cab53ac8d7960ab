"""How a job ends: failures, pp_abort, timeouts and signals."""

import os
import signal
import struct

from lab import require_root

from .cluster import ClusterTest
from .support import HOST, PATIENCE, PprunTest, lines, python, sh

SEND_ABORT = """import socket
def send_abort(text):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(text, "\\0" + os.environ["PP_LAUNCH_SOCKET"])
"""


def in_turn(*scripts):
    """A rank for each script. Each runs once pprun has reaped the rank before it."""
    return python(SEND_ABORT + f"""rank = int(os.environ["PP_RANK"])
def lose(): send_abort(b"lost %d 1" % rank)
def die(number): os.kill(os.getpid(), number)
import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
os.symlink(f"/proc/{{os.getpid()}}", f"rank{{rank}}")
while not all(os.path.lexists(f"rank{{each}}") for each in range({len(scripts)})): time.sleep(0.002)
while os.path.exists(f"rank{{rank - 1}}"): time.sleep(0.002)
exec({scripts}[rank])""")


def on_rank(rank, script, others="exec sleep 1000"):
    return sh(f"if [ $PP_RANK = {rank} ]; then {script}; else {others}; fi")


class FailureTest(PprunTest):
    last_host = HOST

    def test_a_failure_ends_the_job_and_names_its_rank_and_host(self):
        self.assertEqual(self.error("-n4", *on_rank(2, "exit 7"), status=7),
                         f"pprun: rank 2 on {self.last_host} exited with status 7\n")
        self.assertEqual(self.job_processes(), [])

    def test_a_crash_names_its_signal(self):
        self.assertIn(f"rank 3 on {self.last_host} was killed by signal 11 (SIGSEGV",
                      self.error("-n4", *on_rank(3, "ulimit -c 0; kill -SEGV $$"), status=139))

    def test_a_rank_that_succeeds_early_ends_nothing(self):
        later = "until [ -e early ]; do sleep 0.01; done; sleep 0.3; echo done"
        self.assertEqual(self.output("-n3", *on_rank(0, "touch early", later)), b"done\ndone\n")

    def test_the_others_get_sigterm_and_time_for_last_output(self):
        tidy = "trap 'echo tidied; exit 9' TERM; : >up; sleep 1000 & wait"
        fails = "until [ -e up ]; do sleep 0.01; done; exit 7"
        result = self.pprun("-n2", *on_rank(1, fails, tidy), status=7)
        self.assertEqual((result.stdout, len(lines(result.stderr))), (b"tidied\n", 1))

    def test_keep_going_lets_the_rest_finish_and_exits_with_the_first_failure(self):
        later = "until [ -e go ]; do sleep 0.01; done; echo survived; exit $((PP_RANK - 1))"
        job = self.start("-n3", "--keep-going", *on_rank(0, "kill -KILL $$", later))
        self.assertIn(b"rank 0 on", self.read_until(job.stderr, b"\n"))
        self.write("go", "")
        result = self.finish(job, 137)
        self.assertEqual(result.stdout, b"survived\nsurvived\n")
        self.assertIn(f"rank 2 on {self.last_host} exited with status 1", result.stderr.decode())

    def test_pp_abort_ends_the_job_with_its_code_even_0_and_even_with_keep_going(self):
        for code, status in (0, 0), (42, 42), (-1, 255):
            aborts = python(SEND_ABORT + f"send_abort(b'{code}'); os._exit({code})")
            said = self.error("--keep-going", "-n2", "sleep", "1000", ":", "-n1", *aborts,
                              status=status)
            self.assertEqual(
                said, f"pprun: rank 2 on {self.last_host} called pp_abort with code {status}\n")

    def test_a_timeout_exits_with_124(self):
        said = self.error("-n2", "--timeout", "300ms", "sleep", "1000", status=124)
        self.assertEqual(said.splitlines()[0], "pprun: the job timed out after 300ms")
        self.assert_all_gone_soon()

    def test_signals_reach_every_rank_once(self):
        job = self.start("-n2", *sh("trap 'echo USR1' USR1; trap 'echo INT; exit' INT; echo ready; "
                                    "while :; do sleep 0.05 & wait; done"))
        self.read_until(job.stdout, b"ready\n", 2)
        os.killpg(job.pid, signal.SIGUSR1)
        self.read_until(job.stdout, b"USR1\n", 2)
        os.killpg(job.pid, signal.SIGINT)
        self.assertEqual(self.finish(job, 130).stdout, b"INT\nINT\n")


class FailureOverSshTest(ClusterTest, FailureTest):
    last_host = "node2"


class OneHostFailureTest(PprunTest):
    def test_many_failures_make_a_short_report(self):
        said = self.error("-n40", "false", status=1)
        self.assertIn(said.count("exited with status 1"), range(1, 9))

    def assert_status(self, status, *scripts):
        with self.subTest(scripts):
            self.pprun(f"-n{len(scripts)}", *in_turn(*scripts), status=status)
        for link in self.folder.glob("rank*"):
            link.unlink()

    def test_a_later_crash_does_not_replace_an_exit_or_a_pp_abort(self):
        for crash in "die(signal.SIGABRT)", "die(signal.SIGSEGV)":
            self.assert_status(3, "os._exit(3)", crash)
            self.assert_status(7, "send_abort(b'7'); os._exit(7)", crash)

    def test_a_rank_that_lost_a_peer_is_not_the_first_failure(self):
        for secondary in "os._exit(1)", "die(signal.SIGABRT)", "send_abort(b'9'); os._exit(9)":
            self.assert_status(3, "lose(); lose(); " + secondary, "os._exit(3)")
        self.assert_status(134, "lose(); os._exit(1)", "die(signal.SIGABRT)")
        self.assert_status(7, "lose(); os._exit(1)", "send_abort(b'7'); os._exit(7)")

    def test_with_no_root_cause_the_first_secondary_failure_ends_the_job(self):
        self.assert_status(4, "lose(); os._exit(4)", "lose(); os._exit(5)", "time.sleep(1000)")

    def test_losing_a_peer_is_no_failure(self):
        self.assert_status(0, "lose(); send_abort(b'lost 9 0'); send_abort(b'lost'); lose()")

    def test_failures_on_other_hosts_decide_the_status_alike(self):
        done, failed, killed, aborted, lost_host, secondary = 3, 16, 17, 18, 19, 20  # protocol.h
        daemon = self.write("daemon", "#!/bin/sh\ncat messages", 0o755)
        for first, second, status in [(failed, killed, 3), (aborted, killed, 3),
                                      (failed, aborted, 3), (secondary, secondary, 3),
                                      (secondary, failed, 139), (secondary, lost_host, 139)]:
            self.write("messages", b"\npprun daemon, protocol 4\n" + struct.pack(
                "<12I", first, 0, 3, 0, second, 0, 139, 0, done, 0, 0, 0))
            self.pprun("--rsh", daemon, "-H", "far:2", "true", status=status)

    def test_a_timeout_holds_when_the_ranks_are_done_and_nobody_reads_their_output(self):
        job = self.start("--timeout", "1s", "head", "-c", "200000", "/dev/zero")
        self.assertEqual(job.wait(PATIENCE), 124)

    def test_a_timeout_that_is_not_reached_changes_nothing(self):
        self.assertEqual(self.output("--timeout", "1h", "echo"), b"\n")

    def test_under_nohup_a_hangup_ends_nothing(self):
        job = self.start(*sh("echo ready; until [ -e go ]; do sleep 0.01; done"), through=["nohup"])
        self.read_until(job.stdout, b"ready")
        os.killpg(job.pid, signal.SIGHUP)
        self.write("go", "")
        self.finish(job, 0)

    def test_an_abort_needs_a_number_and_the_jobs_user_or_its_key(self):
        require_root()
        self.assertEqual(self.output(*python(SEND_ABORT + "send_abort(b'soon'); send_abort(b'')\n"
                                             "os.setuid(65534); send_abort(b'5')\n"
                                             "send_abort(b'0' * 32 + b' 5')")), b"")
