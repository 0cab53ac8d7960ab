"""A process group's port, and the thread that completes what the program does not wait for."""

from __future__ import annotations

import atexit
import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from .. import Error, Port, StateError, TimedOutError
from .._port import PARTING_TIMEOUT
from . import store
from .messages import Messages
from .two_phase import TwoPhase

if TYPE_CHECKING:
    from .work import Work

# How long a rank that has failed tries to tell the others so.
_FAILURE_TIMEOUT = 1.0
# How often the worker of an idle group takes what has arrived, which returns credits to the
# senders. A busy worker checks the deadlines of sends and receives at least as often.
_IDLE_INTERVAL = 0.05


class Engine:
    """Each process group has a port of its own, so that it starts, fails and ends by itself."""

    def __init__(self, torchs_store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self.port = Port()
        self.messages = Messages(self.port)
        try:
            store.start(self.port, torchs_store, rank, size, timeout)
        except BaseException:
            self.port.leave(0)
            raise
        self.group = self.port.world
        self.two_phase = TwoPhase(self.port.group(range(size)))
        self.rank, self.size = rank, size
        self.sequence_number = 0
        self.set_timeout(timeout)
        # The worker finishes collectives in order, because the callbacks of their futures may post
        # more collectives. A thread that waits for one collective finishes that one by itself.
        self._collectives: deque[Work] = deque()
        self._transfers: dict[Work, None] = {}
        self._has_work = threading.Event()
        self._has_closed = threading.Event()
        self._is_stopping = False
        self._worker = threading.Thread(target=self._run, name='parcelport', daemon=True)
        self._worker.start()
        _running[self] = None

    def set_timeout(self, timeout: timedelta) -> None:
        self.timeout = timeout.total_seconds()
        self.group.set_timeout(self.timeout)

    def wait_until(self, condition: Callable[[], bool], timeout: float | None) -> None:
        try:
            self.port.wait_until(condition, timeout)
        except StateError:
            # Another thread is closing the port, which ends every operation.
            if self._is_stopping:
                self._has_closed.wait()
            if not condition():
                raise

    # ---- The worker ----

    def is_worker(self) -> bool:
        return threading.current_thread() is self._worker

    def complete_later(self, work: Work, is_collective: bool) -> None:
        if is_collective:
            self._collectives.append(work)
        else:
            self._transfers[work] = None
        if not self._has_work.is_set():
            self._has_work.set()
        # The worker may have woken for the operation's last event already, and gone back to sleep.
        if work.is_ready():
            self.port.wake()

    def unfinished_collectives(self) -> list[Work]:
        return list(self._collectives.copy())

    def _finish_what_is_done(self) -> None:
        while self._collectives and self._collectives[0].finish_if_done():
            self._collectives.popleft()
        for work in list(self._transfers):
            if work.finish_if_done():
                del self._transfers[work]

    def _is_idle(self) -> bool:
        return not self._collectives and not self._transfers

    def _has_something_done(self) -> bool:
        return (bool(self._collectives) and self._collectives[0].is_ready()
                or any(work.is_ready() for work in list(self._transfers)))

    def _run(self) -> None:
        while not self._is_stopping:
            self._has_work.clear()
            self._finish_what_is_done()
            if self._is_idle() and not self._is_stopping:
                if not self._has_work.wait(_IDLE_INTERVAL):
                    with contextlib.suppress(StateError):
                        self.port.progress()
                continue
            with contextlib.suppress(StateError, TimedOutError):
                self.port.wait_until(lambda: self._is_stopping or self._has_something_done(),
                                     _IDLE_INTERVAL)
        self._has_closed.wait()
        self._finish_what_is_done()

    # ---- The end ----

    def shut_down(self, has_failed: bool = False) -> None:
        """Leaves without waiting for the other ranks, as Gloo does."""
        if self.port.closed or self not in _running:
            return
        del _running[self]
        try:
            with contextlib.suppress(Error):
                if has_failed:
                    self.messages.announce_failure()
                else:
                    works = [*self._collectives.copy(), *self._transfers.copy()]
                    self.port.wait_until(lambda: all(work.is_ready() for work in works),
                                         PARTING_TIMEOUT)
        finally:
            self._is_stopping = True
            self._has_work.set()
            self.port._part(_FAILURE_TIMEOUT if has_failed else PARTING_TIMEOUT)
            self.messages.cancel_all()
            self._has_closed.set()
            if not self.is_worker():
                self._worker.join(PARTING_TIMEOUT)


_running: dict[Engine, None] = {}


@atexit.register
def _shut_down_at_exit() -> None:
    for engine in list(_running):
        engine.shut_down(has_failed=hasattr(sys, 'last_value'))
