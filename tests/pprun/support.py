"""Runs pprun for the tests, here or on a lab host, and finds what it leaves behind."""

import contextlib
import itertools
import os
import select
import subprocess
import sys
import tempfile
import time
import unittest
import uuid
from pathlib import Path

from lab import Process

PPRUN = os.environ["PPRUN"]
HOST = os.uname().nodename
PATIENCE = 60

# The tests may themselves be run inside an allocation, or with settings.
for name in list(os.environ):
    if name.startswith(("PP_", "FI_", "SLURM_", "PBS_", "LSB_", "FLUX_", "PE_HOSTFILE")):
        del os.environ[name]


def sh(script):
    return ["sh", "-c", script]


def python(script):
    return [sys.executable, "-ISc", "import os, signal, sys, time\n" + script]


def lines(output):
    return sorted(output.decode().splitlines())


class PprunTest(unittest.TestCase):
    """A subclass may set `login`, the lab host where pprun starts, and `options`, which
    come first on pprun's command line."""

    login = None
    options: list[str] = []
    maxDiff = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.mark = f"PPRUN_TEST_{uuid.uuid4().hex}"

    def write(self, name, content, mode=0o644):
        path = self.folder / name
        path.write_bytes(os.fsencode(content))
        path.chmod(mode)
        return path

    def start(self, *arguments, through=(), pprun=PPRUN, env=None, **options):
        """Starts pprun in a process group of its own, as a shell would."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "bufsize": 0,
                   "stderr": subprocess.PIPE, "process_group": 0, "cwd": self.folder, **options}
        command = [*through, pprun, *self.options, *arguments]
        env = {self.mark: "1", **(env or {})}
        if self.login:
            process = self.login.popen(command, env=env, **options)
        else:
            process = subprocess.Popen(command, env={**os.environ, **env}, **options)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, input=None):
        output, errors = process.communicate(input, PATIENCE)
        self.assertEqual(process.returncode, status, errors)
        return subprocess.CompletedProcess(process.args, status, output, errors)

    def pprun(self, *arguments, status=0, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*arguments, **options), status, input)

    def output(self, *arguments, **options):
        """Returns the stdout of a job that must succeed with an empty stderr."""
        result = self.pprun(*arguments, **options)
        self.assertEqual(result.stderr, b"")
        return result.stdout

    def error(self, *arguments, status=2, **options):
        return os.fsdecode(self.pprun(*arguments, status=status, **options).stderr)

    def placed(self, *arguments, **options):
        """Returns the placement of a dry run, as in "a*2 b*1"."""
        output = self.output("--dry-run", *arguments, "true", **options).decode()
        ranks, hosts = zip(*(line.split(" ") for line in output.splitlines()))
        self.assertEqual(ranks, tuple(map(str, range(len(ranks)))))
        return " ".join(f"{host}*{len(list(run))}" for host, run in itertools.groupby(hosts))

    def shell(self, script):
        """Writes a stand-in for ssh, and returns its path."""
        return self.write("my shell", f"#!/bin/sh\n{script}\n", 0o755)

    def read_until(self, file, wanted, count=1):
        seen = b""
        while seen.count(wanted) < count:
            self.assertTrue(select.select([file], [], [], PATIENCE)[0], f"waited after {seen}")
            more = os.read(file.fileno(), 1)
            self.assertTrue(more, f"no {wanted} in {seen}")
            seen += more
        return seen

    def job_processes(self):
        """Every live process of this test's jobs: pprun, daemons, ranks and their children."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.mark.encode() in (folder / "environ").read_bytes():
                    found.append(Process.read(folder))
        return found

    def assert_all_gone_soon(self):
        deadline = time.monotonic() + 10
        while (left := self.job_processes()) and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual(left, [])
