"""Output from the ranks, and input for rank 0."""

import collections
import os
import pty
import random
import subprocess
from pathlib import Path

from lab import wait_until

from .cluster import ClusterTest
from .support import PPRUN, PprunTest, lines, python, sh

# Lines of a rank's own digit, short and long, written in pieces that ignore where they end.
CHATTER = python("""
for fd in 1, 2:
    digit = os.environ["PP_RANK"] if fd == 1 else chr(ord("a") + int(os.environ["PP_RANK"]))
    text = ((digit * 50 + "\\n") * 5000 + (digit * 300_000 + "\\n") * 2).encode()
    for start in range(0, len(text), 3001):
        os.write(fd, text[start:start + 3001])
os._exit(0)
""")


def chatter_of(digits, label=""):
    return {f"{label.format(rank % 4)}{digit * length}": count for rank, digit in enumerate(digits)
            for length, count in ((50, 5000), (300_000, 2))}


class StreamTest(PprunTest):
    def assert_lines(self, output, counts):
        self.assertTrue(collections.Counter(lines(output)) == counts, "lines were broken or lost")

    def test_lines_arrive_whole_with_stdout_and_stderr_apart(self):
        result = self.pprun("-n4", *CHATTER)
        self.assert_lines(result.stdout, chatter_of("0123"))
        self.assert_lines(result.stderr, chatter_of("abcd"))

    def test_lines_stay_whole_with_labels_and_in_one_file(self):
        result = self.pprun("-n4", "--label", *CHATTER, stderr=subprocess.STDOUT)
        self.assert_lines(result.stdout, chatter_of("0123abcd", "[{}] "))

    def test_last_lines_without_a_newline_do_not_run_together(self):
        self.assertEqual(lines(self.output("-n3", *sh("printf end$PP_RANK"))),
                         ["end0", "end1", "end2"])

    def test_stdin_goes_to_rank_0_alone_and_any_bytes_pass_both_ways(self):
        data = random.Random(1).randbytes(3_000_000)
        self.assertTrue(self.output("-n3", "cat", input=data) == data)

    def test_stdin_that_nobody_reads_holds_nothing_up(self):
        with open("/dev/zero") as endless:
            self.assertEqual(self.output("-n2", "echo", stdin=endless), b"\n\n")

    def test_a_failing_ranks_last_output_comes_before_ppruns_message(self):
        said = self.error("-n1", *sh("printf 'no disk' >&2; exit 3"), status=3)
        self.assertRegex(said, "^no disk\npprun: rank 0 on .* exited with status 3\n$")

    def test_what_a_ranks_child_writes_just_after_it_is_kept(self):
        output = self.output("-n2", "bash", "-c", "exec > >(tac); echo last")
        self.assertEqual(output, b"last\nlast\n")

    def test_a_reader_that_stalls_holds_up_the_ranks_but_not_the_timeout(self):
        job = self.start("-n2", "--timeout", "1s", "yes")
        self.assertEqual(job.wait(60), 124)
        self.assert_all_gone_soon()

    def test_a_reader_that_stalls_loses_nothing_and_nothing_piles_up(self):
        job = self.start("-n2", *sh("echo; yes $(printf %0999d 0) | head -n 50000; touch finished"))
        self.read_until(job.stdout, b"\n")
        with self.assertRaises(AssertionError):
            wait_until((self.folder / "finished").exists, "100 MB to be swallowed", timeout=1)
        self.assertEqual(len(self.finish(job).stdout), 1 + 2 * 50000 * 1000)

    def test_the_job_ends_quietly_when_its_reader_leaves(self):
        job = self.start("-n2", "yes")
        self.read_until(job.stdout, b"y")
        job.stdout.close()
        self.assertEqual((job.wait(60), job.stderr.read()), (141, b""))
        self.assertEqual(self.job_processes(), [])


class StreamOverSshTest(ClusterTest, StreamTest):
    pass


class OddFileTest(PprunTest):
    def test_a_full_disk_is_an_error(self):
        with open("/dev/full", "w") as full:
            self.assertIn("No space left", self.error("echo", stdout=full, status=1))

    def test_closed_streams_do_no_harm(self):
        self.pprun("-n2", *sh("cat; echo; touch $PP_RANK"), through=sh('"$0" "$@" <&- >&- 2>&-'))
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["0", "1"])

    def test_a_stdout_that_does_not_block_loses_nothing(self):
        unblock = python("os.set_blocking(1, False); os.execv(sys.argv[1], sys.argv[1:])")
        self.assertEqual(len(self.output("head", "-c3000000", "/dev/zero", through=unblock)),
                         3_000_000)

    def test_a_line_is_whole_up_to_the_limit_and_then_cut_but_not_lost(self):
        def until(name):
            return f"until [ -e {name} ]; do sleep 0.01; done"

        job = self.start("-n1", *sh(f"{until('long')}; echo other"), ":", "-n1",
                         *sh(f"head -c15M /dev/zero; : >long; {until('longer')}; "
                             f"head -c55M /dev/zero; {until('seen')}"))
        self.assertEqual(job.stdout.read(6), b"other\n")
        self.write("longer", "")
        self.read_until(job.stdout, b"\0")
        self.write("seen", "")
        self.assertTrue(self.finish(job).stdout == bytes((70 << 20) - 1))


class TerminalTest(PprunTest):
    """As typed at an interactive shell."""

    def setUp(self):
        super().setUp()
        ours, theirs = pty.openpty()
        self.terminal = self.enterContext(open(ours, "r+b", buffering=0))
        self.start(pprun="bash", through=["setsid", "--ctty"], process_group=None, stdin=theirs,
                   stdout=theirs, stderr=theirs,
                   env={"HOME": str(self.folder), "PATH": f"{Path(PPRUN).parent}:/usr/bin:/bin"})
        os.close(theirs)

    def type(self, keys, then=None, count=1):
        self.terminal.write(keys)
        return then and self.read_until(self.terminal, then, count)

    def states_of(self, program):
        return {each.state for each in self.job_processes() if each.arguments[0] == program}

    def test_a_prompt_shows_before_its_answer_is_typed(self):
        self.write("ask", 'printf "name? "; read name; echo "hello $name"', 0o755)
        self.type(b"pprun -n1 ./ask : -n1 sleep 100\n", then=b"name? ")
        self.type(b"Ada\n", then=b"hello Ada")

    def test_stdio_shows_each_line_as_it_is_printed(self):
        self.write("talk", '#!/usr/bin/perl\nprint "early\\n"; sleep 100', 0o755)
        self.type(b"pprun -n2 ./talk; echo status $?\n", then=b"early\r\n", count=2)
        self.type(b"\x03", then=b"status 130")

    def test_typing_does_not_stop_a_job_in_the_background(self):
        self.write("await", "echo up; until [ -e go ]; do sleep 0.01; done", 0o755)
        self.type(b"pprun ./await &\n", then=b"up\r\n")
        self.type(b"sleep 0.3\n: >go; wait $!; echo status $?\n", then=b"status 0")

    def test_ctrl_z_stops_the_ranks_and_fg_resumes_them(self):
        self.type(b"pprun -n2 sh -c 'echo up; exec sleep 100'\n", then=b"up\r\n", count=2)
        wait_until(lambda: self.states_of("sleep") == {"S"}, "the ranks to sleep")
        self.type(b"\x1a", then=b"Stopped")
        wait_until(lambda: self.states_of("sleep") == {"T"}, "the ranks to stop")
        self.type(b"fg\n")
        wait_until(lambda: self.states_of("sleep") == {"S"}, "the ranks to go on")
