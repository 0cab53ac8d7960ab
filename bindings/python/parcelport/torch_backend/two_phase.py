"""Collectives whose second phase can be posted only once the first has ended.

By then, each rank may have posted a different number of later collectives. So the second phases
have a group of their own, on which every rank posts them in the order of their first phases.
"""

from __future__ import annotations

import concurrent.futures
import threading
import time
from collections import deque
from collections.abc import Callable

from .. import Future, Group

Post = Callable[[Group], list[Future[None]]]
Outcome = concurrent.futures.Future[None]


class TwoPhase:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Future[None], Post, float, Outcome]] = deque()
        # As after the failure of any collective, the process group's later collectives fail too.
        self.failure: Exception | None = None

    def follow(self, first: Future[None], post_second: Post, seconds: float) -> Outcome:
        """The timeout starts now, and so covers both phases."""
        outcome = Outcome()
        self._waiting.append((first, post_second, time.monotonic() + seconds, outcome))
        first.add_done_callback(self._post_in_order)
        return outcome

    def _post_in_order(self, _: object) -> None:
        with self._lock:
            while self._waiting and self._waiting[0][0].done():
                first, post_second, deadline, outcome = self._waiting.popleft()
                futures, error = [], self.failure or first.exception()
                try:
                    if error is None:
                        self._group.set_timeout(max(deadline - time.monotonic(), 0))
                        futures = post_second(self._group)
                except Exception as raised:
                    error = raised
                self._end_after(futures, outcome, error)

    def _end_after(self, futures: list[Future[None]], outcome: Outcome,
                   error: Exception | None) -> None:
        if futures:
            futures[0].add_done_callback(
                lambda future: self._end_after(futures[1:], outcome, error or future.exception()))
        elif error is None:
            outcome.set_result(None)
        else:
            self.failure = error
            outcome.set_exception(error)
