"""Keeps a contender's two processes alive, and asks them for one case at a time."""

import contextlib
import os
import select
import subprocess
import tempfile
import time
from typing import IO, NamedTuple

Command = tuple[str, ...]
# Debian's libfabric would otherwise leave a file behind after a crash.
ENVIRONMENT = os.environ | {'IPATH_NO_BACKTRACE': '1'}
PATIENCE_SECONDS = 15.0
# For a probe: the run was so long that the processors may have moved any number of times.
UNPLACED = 0.0


class Failure(Exception):
    """A program was absent, failed, hung or gave a wrong answer. The other programs go on."""


class Sample(NamedTuple):
    seconds: float
    # The seconds that a cache line took between the processors.
    probe_before: float = UNPLACED
    probe_after: float = UNPLACED
    # For the last run of a latency: the 99th percentile of the run that followed it.
    slow_seconds: float = 0.0


def first_words(errors: str) -> str:
    """The first line that says something, which is the cause more often than the last."""
    return next((line.strip() for line in errors.splitlines() if any(map(str.isalpha, line))), '')


def end(process: subprocess.Popen[bytes]) -> None:
    """Gently first, so that a launcher takes its ranks with it."""
    for stop in process.terminate, process.kill:
        stop()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(3)
            return


def text_of(file: IO[bytes]) -> str:
    """It leaves the file's position alone, which a running program shares."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors='replace')


def run_once(command: Command, patience: float = 2 * PATIENCE_SECONDS) -> tuple[str, str]:
    """The output and errors of a program that prints its result when its work is done.

    On UCX's tcp it is ended soon after that, because MPICH then often hangs in MPI_Finalize.
    """
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=errors, env=ENVIRONMENT)
        except OSError as error:
            raise Failure(str(error)) from error
        ending = os.pidfd_open(process.pid)
        deadline, printed = time.monotonic() + patience, ''
        while not select.select([ending], [], [], 0.5)[0] and time.monotonic() < deadline:
            before, printed = printed, text_of(output)
            if printed and printed == before and any('UCX_TLS=tcp' in word for word in command):
                break
        os.close(ending)
        status, printed, said = process.poll(), text_of(output), text_of(errors)
        end(process)
    if status or not printed:
        raise Failure(first_words(said) or ('it printed nothing' if not status else
                                            f'exit status {status}'))
    return printed, said


class Running:
    """A program that speaks as workload.h says. After a Failure it has ended."""

    def __init__(self, command: Command, patience: float = PATIENCE_SECONDS) -> None:
        self.patience = patience
        self.unread = b''
        self.errors = tempfile.TemporaryFile()
        try:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                            stderr=self.errors, env=ENVIRONMENT, bufsize=0)
        except OSError as error:
            self.errors.close()
            raise Failure(str(error)) from error
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.version = self.read_line()

    def failure(self, reason: str) -> Failure:
        end(self.process)
        said = first_words(text_of(self.errors))
        self.close()
        return Failure(f'{reason}: {said}' if said else reason)

    def read_line(self) -> str:
        deadline = time.monotonic() + self.patience
        while b'\n' not in self.unread:
            if not select.select([self.output], [], [], max(0, deadline - time.monotonic()))[0]:
                raise self.failure(f'no answer in {self.patience:g} s')
            more = self.output.read(4096)
            if not more:
                raise self.failure('it ended')
            self.unread += more
        line, self.unread = self.unread.split(b'\n', 1)
        return line.decode(errors='replace')

    def measure(self, case: str, runs: int, microseconds: int) -> list[Sample]:
        with contextlib.suppress(BrokenPipeError):
            self.input.write(f'{case} {runs} {microseconds}\n'.encode())
        line = self.read_line()
        with contextlib.suppress(ValueError):
            times = [float(word) for word in line.split()]
            if len(times) - 2 * runs in (1, 2) and min(times) > 0:
                slow = [0.0] * (runs - 1) + times[2 * runs + 1:] + [0.0]
                return list(map(Sample, times[1::2], times[::2], times[2::2], slow))
        raise self.failure(f'it printed {line!r:.80}')

    def close(self) -> None:
        self.input.close()
        try:
            self.process.wait(1)
        except subprocess.TimeoutExpired:
            end(self.process)
        self.output.close()
        self.errors.close()
