"""What the tests of start-up share: ranks as processes, and checks on how they end."""

import os
import re
import resource
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

from lab import Lab

JOINER, SEND_TO_ALL, PPRUN = (os.environ[name] for name in ("JOINER", "SEND_TO_ALL", "PPRUN"))
TIMEOUT = 90

# The tests may themselves be run under a launcher, or with settings.
for _name in list(os.environ):
    if re.match("PP_|PMI|SLURM|OMPI_|PALS_|ALPS_|JSM_|MV2_|FLUX_|RANK$|WORLD_SIZE$", _name):
        del os.environ[_name]


def by_hand(rank, size, root, **more):
    return {"PP_RANK": str(rank), "PP_SIZE": str(size), "PP_ROOT": root, **more}


def file_limit(soft, hard=None):
    hard = hard or resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return ["prlimit", f"--nofile={soft}:{hard}"]


class Rank:
    """One process, here or on a host of the lab."""

    def __init__(self, command, env, host=None):
        options = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                       bufsize=0)
        self.process = (host.popen(command, env=env, **options) if host else
                        subprocess.Popen(command, env={**os.environ, **env}, **options))
        self.output = self.errors = ""

    def expect(self, start):
        """Reads up to the line that begins with `start`, and returns the rest of that line."""
        for line in map(bytes.decode, self.process.stdout):
            self.output += line
            if line.startswith(start):
                return line[len(start):].strip()
        self.finish()
        raise AssertionError(f"no line starts with {start!r}:\n{self.output}{self.errors}")

    def tell(self, data=b"\n"):
        self.process.stdin.write(data)

    def close_stdin(self):
        """Every `wait` step of the rank then returns at once."""
        self.process.stdin.close()
        self.process.stdin = None

    def finish(self):
        if not self.process.stdout.closed:
            output, errors = self.process.communicate(timeout=TIMEOUT)
            self.output += output.decode()
            self.errors += errors.decode()
        return self.process.returncode

    def end(self):
        self.process.kill()
        with self.process:
            pass


class JobTest(unittest.TestCase):
    """Ranks on this host, over loopback, with a home folder of their own."""

    maxDiff = None

    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.variables = {"HOME": str(self.home), "XDG_CONFIG_HOME": ""}

    def start(self, command, env=None, host=None):
        rank = Rank(command, {**self.variables, **(env or {})}, host)
        self.addCleanup(rank.end)
        return rank

    def reserve_port(self):
        """As pprun does, so that nothing else on the machine takes it meanwhile."""
        holder = self.enterContext(socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        return holder.getsockname()[1]

    def new_root(self):
        return f"127.0.0.1:{self.reserve_port()}"

    def start_job(self, size, *steps, ranks=None, root=None, **more):
        root = root or self.new_root()
        return [self.start([JOINER, *steps], by_hand(rank, size, root, **more))
                for rank in (range(size) if ranks is None else ranks)]

    def assert_exits(self, ranks, code=0):
        try:
            codes = [rank.finish() for rank in ranks]
        except subprocess.TimeoutExpired:
            for rank in ranks:
                rank.process.kill()
            self.fail("some never ended:\n" + "\n".join(
                f"{rank.finish()}: {rank.output}{rank.errors}" for rank in ranks))
        self.assertEqual(codes, [code] * len(ranks), "".join(rank.errors for rank in ranks))

    def assert_one_job(self, processes, size=None):
        """They succeed, and their output holds each rank once."""
        self.assert_exits(processes)
        size = size or len(processes)
        found = re.findall(r"rank (\d+) of (\d+)", "".join(each.output for each in processes))
        self.assertCountEqual(found, [(str(rank), str(size)) for rank in range(size)])

    def assert_fail(self, ranks, pattern):
        self.assert_exits(ranks, 1)
        for rank in ranks:
            self.assertRegex(rank.errors, pattern)
            # Their reports end with the same exit code.
            self.assertNotRegex(rank.errors, "Sanitizer|runtime error")


class LabTest(JobTest):
    """Ranks on hosts made of namespaces, from which no packet can leave."""

    def setUp(self):
        self.lab = self.enterContext(Lab())
        self.variables = {}

    def start_on(self, hosts, root, command=(SEND_TO_ALL,), **more):
        """One rank for each entry of `hosts`."""
        return [self.start(command, by_hand(rank, len(hosts), root, **more), host)
                for rank, host in enumerate(hosts)]
