"""A set of Linux namespaces that lives no longer than this process, and programs run inside it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

Command = Sequence[Union[str, "os.PathLike[str]"]]

KINDS = ["--mount", "--net", "--uts", "--ipc"]

# The first process says its id as we see it, and then waits for its stdin to close. With SIGCHLD
# ignored it reaps orphans, and when it exits the kernel kills every other process in there.
INIT = """read -r pid _ </proc/self/stat && mount -t proc proc /proc && echo "$pid" &&
exec env --ignore-signal=CHLD cat"""


def _enter_pid_namespace(fd: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(fd, 0) != 0:
        raise OSError(ctypes.get_errno(), "setns")


@contextlib.contextmanager
def _children_born_beside(pid: int) -> Iterator[None]:
    """nsenter would have to fork for this, and then signals for the program would miss it."""
    with open("/proc/self/ns/pid") as ours, open(f"/proc/{pid}/ns/pid") as theirs:
        _enter_pid_namespace(theirs.fileno())
        try:
            yield
        finally:
            _enter_pid_namespace(ours.fileno())


class Namespaces:
    """Mount, network, host name, IPC and process id namespaces. `pid` is their first process."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._started: list[subprocess.Popen[Any]] = []
        self._holder = subprocess.Popen(
            ["unshare", *KINDS, "--pid", "--kill-child", "sh", "-c", INIT],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True, start_new_session=True)
        assert self._holder.stdout
        with self._holder.stdout:
            answer = self._holder.stdout.readline().strip()
        if not answer.isdigit():
            self.close()
            raise RuntimeError(f"cannot make namespaces here: {answer}")
        self.pid = int(answer)

    def popen(self, command: Command, *, env: Mapping[str, str] | None = None,
              cwd: str | Path | None = None, **options: Any) -> subprocess.Popen[Any]:
        """As subprocess.Popen, with a pid that is the program's own. `env` adds to ours."""
        options.setdefault("stdin", subprocess.DEVNULL)
        enter = ["nsenter", f"--target={self.pid}", *KINDS, f"--wdns={cwd or os.getcwd()}"]
        with _children_born_beside(self.pid):
            process = subprocess.Popen([*enter, *command], **options,
                                       env={**os.environ, **self._variables, **(env or {})})
        self._started = [old for old in self._started if old.returncode is None] + [process]
        return process

    def run(self, command: Command, *, input: str | None = None, timeout: float = 60,
            check: bool = True, env: Mapping[str, str] | None = None,
            cwd: str | Path | None = None) -> subprocess.CompletedProcess[str]:
        """Runs it to its end, and captures its output as text."""
        with self.popen(command, env=env, cwd=cwd, text=True, stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                output, errors = process.communicate(input, timeout)
            finally:
                process.kill()
        if check and process.returncode != 0:
            raise AssertionError(f"{command} exited with {process.returncode}:\n{output}{errors}")
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def ip(self, *commands: str) -> None:
        """Runs commands of ip(8), such as "route add default via 10.1.0.9"."""
        self.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n")

    def close(self) -> None:
        assert self._holder.stdin
        self._holder.stdin.close()
        # The first process cannot finish until we have reaped our own children in there.
        for process in self._started:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()
        self._holder.wait()
