"""Keeps a contender's two processes alive, and asks them for one case at a time."""

import contextlib
import os
import select
import subprocess
import tempfile
import time
from typing import NamedTuple

Command = tuple[str, ...]
# Debian's libfabric would otherwise leave a file behind after a crash.
ENVIRONMENT = os.environ | {'IPATH_NO_BACKTRACE': '1'}
PATIENCE_SECONDS = 15.0


class Failure(Exception):
    """A program was absent, failed, hung or gave a wrong answer. The other programs go on."""


class Sample(NamedTuple):
    seconds: float
    # The seconds that a cache line took between the processors.
    probe_before: float
    probe_after: float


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


def run_once(command: Command, patience: float = 60) -> tuple[str, str]:
    """What a program that is no contender wrote to its standard output and error."""
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE, env=ENVIRONMENT)
        output, errors = (text.decode(errors='replace')
                          for text in process.communicate(timeout=patience))
    except OSError as error:
        raise Failure(str(error)) from error
    except subprocess.TimeoutExpired as error:
        end(process)
        raise Failure(f'no end after {patience:g} s') from error
    if process.returncode != 0:
        raise Failure(first_words(errors) or f'exit status {process.returncode}')
    return output, errors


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
        self.errors.seek(0)
        said = first_words(self.errors.read().decode(errors='replace'))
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
            if len(times) == 2 * runs + 1 and min(times) > 0:
                return list(map(Sample, times[1::2], times[::2], times[2::2]))
        raise self.failure(f'it printed {line!r:.80}')

    def close(self) -> None:
        self.input.close()
        try:
            self.process.wait(3)
        except subprocess.TimeoutExpired:
            end(self.process)
        self.output.close()
        self.errors.close()
