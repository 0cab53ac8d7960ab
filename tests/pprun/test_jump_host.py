"""Logins that a busy sshd drops are tried again, and other failed logins are not."""

import re

from lab import wait_until

from .cluster import LabTest
from .support import PprunTest, lines, sh

DROP = "echo 'kex_exchange_identification: read: Connection reset by peer' >&2; exit 255"


def hosts(count):
    return ["-H", ",".join(f"n{number}" for number in range(count))]


class JumpHostTest(LabTest):
    """Thirty names lead through a real jump host to one node."""

    def test_thirty_hosts_start_behind_a_jump_host_with_sshds_default_limit(self):
        self.login = self.lab.add_host("login", "10.1.0.1/24")
        jump, node = self.lab.add_host("jump", "10.1.0.2/24"), self.lab.add_host("node")
        jump.add_interface("eth1", "10.2.0.1/24", network="inner")
        node.add_interface("eth0", "10.2.0.2/24", network="inner")
        node.start_sshd()
        # sshd lets the lab's MaxStartups override one on the command line, so the line must go.
        config = self.lab.sshd_config()
        config.write_text(re.sub("MaxStartups.*\n", "", config.read_text()))
        # Authentication takes as long as it would over a real network, so that logins overlap.
        keys = f"/bin/sh -c 'sleep 0.3; cat {config.with_name('user_key.pub')}'"
        jump.start_sshd("AuthorizedKeysFile=none", "AuthorizedKeysCommandUser=root",
                        f"AuthorizedKeysCommand={keys}")
        shell = "ssh -J jump -o HostName=10.2.0.2"
        output = self.output("--rsh", shell, *hosts(30), *sh("echo $PP_RANK $(hostname)"))
        self.assertEqual(lines(output), sorted(f"{rank} node" for rank in range(30)))
        self.assertIn("MaxStartups", (jump.folder / "sshd.log").read_text(), "none was dropped")


class RetryTest(PprunTest):
    """The scripts for --rsh count their calls."""

    def attempts(self, script, count, *options, status=0):
        calls = self.write("calls", "")
        result = self.pprun("--rsh", self.shell(f"echo $1 >>calls; {script}"), *hosts(count),
                            *options, "echo", status=status)
        self.assertEqual(result.stdout, b"" if status else b"\n" * count)
        return lines(calls.read_bytes()), result.stderr.decode()

    def test_every_host_starts_when_a_server_takes_only_a_few_logins_at_a_time(self):
        # Past 32 hosts, daemons log in through the same server.
        for count, options, drop in [(40, [], DROP), (40, ["--keep-going"], DROP),
                                     (12, [], "exit 255")]:
            script = ('for place in 1 2 3 4; do mkdir $place 2>&- && '
                      f'sleep 0.05 && rmdir $place && exec sh -c "$2"; done; {drop}')
            with self.subTest(count=count, options=options, drop=drop):
                self.assertEqual(self.attempts(script, count, *options)[1], "")

    def test_a_single_login_that_other_users_crowd_out_is_tried_again(self):
        script = f'[ $(wc -l <calls) = 3 ] && exec sh -c "$2"; {DROP}'
        self.assertEqual(self.attempts(script, 1), (["n0"] * 3, ""))

    def test_a_server_that_drops_every_login_is_given_up_on_and_quoted(self):
        calls, errors = self.attempts(DROP, 1, status=1)
        self.assertEqual(len(calls), 8)
        self.assertRegex(errors, "^pprun: cannot start on host n0: .*255\n    kex_exchange.*\n$")

    def test_a_failure_that_would_repeat_is_not_tried_again(self):
        for script in [f"echo 'ada@jump: Permission denied (publickey).' >&2; {DROP}",
                       f"echo 'channel 0: open failed: connect failed' >&2; {DROP}",
                       DROP.replace("255", "1"), "exit 255"]:
            with self.subTest(script):
                self.assertEqual(self.attempts(script, 1, status=1)[0], ["n0"])

    def test_a_signal_ends_a_job_that_is_waiting_to_try_again(self):
        calls = self.write("calls", "")
        job = self.start("--rsh", self.shell(f"echo >>calls; {DROP}"), *hosts(3), "true")
        wait_until(lambda: calls.stat().st_size > 3, "a second attempt")
        job.terminate()
        self.assertEqual(self.finish(job, 143).stderr, b"")
        self.assert_all_gone_soon()
