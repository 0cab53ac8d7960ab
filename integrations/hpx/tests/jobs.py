"""Starts the processes of a test, and ends any that it leaves behind."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Union

BUILD = Path(os.environ['BUILD_DIR'])
PPRUN = os.environ['PPRUN']
SCENARIOS = BUILD / 'tests/scenarios'
PROVIDERS = ('shm', 'tcp')
TIMEOUT = 120
# Workers outnumber the cores in many tests, so idle ones should soon sleep.
FRUGAL = ('--hpx:bind=none', '--hpx:ini=hpx.max_idle_loop_count=2000')

Word = Union[str, Path]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return int(probe.getsockname()[1])


def scenario(name: str, *options: str, workers: int = 1) -> list[Word]:
    return [SCENARIOS, f'--scenario={name}', f'--hpx:threads={workers}', *FRUGAL, *options]


def setting(key: str, value: object) -> str:
    return f'--hpx:ini=hpx.parcel.pp.{key}={value}'


class Process:
    """Its stdout and stderr are one stream. It is killed, with its children, after the timeout."""

    def __init__(self, command: list[Word], folder: str, variables: dict[str, str]) -> None:
        self.child = subprocess.Popen(
            command, cwd=folder, env=os.environ | variables, text=True, start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert self.child.stdin and self.child.stdout
        self.input, self.stream = self.child.stdin, self.child.stdout
        self.output = ''
        self.timer = threading.Timer(TIMEOUT, self.kill)
        self.timer.start()

    def kill(self) -> None:
        if self.child.poll() is None:
            os.killpg(self.child.pid, signal.SIGKILL)

    def expect(self, start: str) -> str:
        """Returns the rest of the next line that starts so."""
        for line in self.stream:
            self.output += line
            if line.startswith(start):
                return line[len(start):].strip()
        raise AssertionError(f'no line starts with "{start}":\n{self.output}')

    def send_line(self) -> None:
        print(file=self.input, flush=True)

    def wait(self) -> int:
        """Leaves the input open."""
        if not self.stream.closed:
            with self.stream:
                self.output += self.stream.read()
        self.timer.cancel()
        return self.child.wait()

    def finish(self) -> int:
        self.input.close()
        return self.wait()


class JobTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name

    def start(self, *command: Word, **variables: str) -> Process:
        own = {'XDG_CONFIG_HOME': self.folder, 'PP_DEVICES': 'lo'}
        process = Process(list(command), self.folder, own | variables)
        self.addCleanup(process.finish)
        self.addCleanup(process.kill)
        return process

    def start_ranks(self, count: int, *command: Word, **variables: str) -> list[Process]:
        """Starts them by hand, so that no launcher ends the job in the adapter's place."""
        job = {'PP_SIZE': str(count), 'PP_ROOT': f'localhost:{free_port()}'}
        return [self.start(*command, PP_RANK=str(rank), **job, **variables)
                for rank in range(count)]

    def assert_ends_well(self, process: Process) -> str:
        self.assertEqual(process.finish(), 0, process.output)
        self.assertNotIn('parcelport for HPX', process.output)
        return process.output

    def assert_fails(self, process: Process, message: str) -> None:
        self.assertEqual(process.wait(), 1, process.output)
        self.assertRegex(process.output, message)

    def run_job(self, count: int, *command: Word, provider: str = 'shm') -> str:
        job = self.start(PPRUN, '-n', str(count), '--provider', provider, *command)
        output = self.assert_ends_well(job)
        self.assertIn('passed\n', output)
        return output
