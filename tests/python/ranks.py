"""Runs a test on several ranks. They are forks, so a slow import is paid for only once."""

import functools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get('BUILD_DIR', SOURCE / 'build/release'))
PPRUN = BUILD / 'bin/pprun'
BOTH_PROVIDERS = 'shm', 'tcp'
PATIENCE = 150


def reserve_port():
    """As pprun does, so that nothing else on the machine takes the port meanwhile."""
    holder = socket.socket()
    holder.bind(('127.0.0.1', 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder


def _run_rank(body, rank, variables):
    code = 1
    try:
        signal.alarm(PATIENCE)
        # A shell makes its background jobs ignore SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.environ.update(variables)
        body(rank)
        code = 0
    except BaseException:
        print(f'\nrank {rank}: {traceback.format_exc()}', file=sys.stderr)
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def fork_ranks(size, body, killed=(), **variables):
    """Calls body(rank) in each of a job's processes. Those in `killed` must die by SIGKILL."""
    sys.stdout.flush()
    with reserve_port() as holder, tempfile.TemporaryDirectory() as folder:
        variables |= {'PP_SIZE': str(size), 'PP_ROOT': f'127.0.0.1:{holder.getsockname()[1]}',
                      'PP_SECRET': 'test', 'PP_SERVICE_SECRET': 'test', 'JOB_FOLDER': folder}
        running = {}
        for rank in range(size):
            pid = os.fork()
            if pid == 0:
                _run_rank(body, rank, variables | {'PP_RANK': str(rank)})
            running[pid] = rank
        try:
            while running:
                pid, status = os.wait()
                rank, code = running.pop(pid, None), os.waitstatus_to_exitcode(status)
                assert rank is None or code == (-signal.SIGKILL if rank in killed else 0), \
                    f'rank {rank} ended with {code}'
        finally:
            for pid in running:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def on_ranks(size, providers=('shm',), killed=()):
    """A decorator for a test method that takes the rank."""
    def decorate(test):
        @functools.wraps(test)
        def run(self):
            for provider in providers:
                with self.subTest(provider):
                    fork_ranks(size, functools.partial(test, self), killed, PP_PROVIDER=provider)
        return run
    return decorate


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def flag(name):
    """A file by which one rank tells another something, outside the library."""
    return Path(os.environ['JOB_FOLDER'], name)


def await_flag(name):
    """Makes no progress meanwhile."""
    while not flag(name).exists():
        time.sleep(0.005)


def stop():
    """Stops this rank until the rank in await_stop sends it SIGCONT."""
    flag('stopping').symlink_to(f'/proc/{os.getpid()}')
    os.kill(os.getpid(), signal.SIGSTOP)


def await_stop():
    """Returns the process id of the rank that has called stop, once that rank has stopped."""
    await_flag('stopping')
    while 'T (stopped)' not in flag('stopping/status').read_text():
        time.sleep(0.005)
    return int(flag('stopping').readlink().name)


def run(*command, passes=True, timeout=PATIENCE, **options):
    """Returns both streams together."""
    result = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            timeout=timeout, **options)
    assert (result.returncode == 0) == passes, \
        f'{command} exited with {result.returncode}:\n{result.stdout}'
    return result.stdout
