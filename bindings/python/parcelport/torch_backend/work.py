# mypy: disable-error-code="import", allow-subclassing-any
"""Work: torch's handle on an operation that is under way."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol

import torch
import torch.distributed as dist
from torch import Tensor

from .. import Error, TimedOutError
from .tensors import assign

if TYPE_CHECKING:
    from .engine import Engine
    from .messages import Transfer


class Step(Protocol):
    """A future of the package, or a send or receive."""

    def done(self) -> bool: ...

    def result(self) -> object: ...


class Operation:
    """The steps that have been posted for one of torch's calls, and what is to follow them."""

    __slots__ = 'steps', 'afterwards', 'copies', 'earlier'

    def __init__(self, *steps: Step) -> None:
        self.steps = list(steps)
        self.afterwards: list[Callable[[], object]] = []
        # Each tensor with its values, which are assigned last. The two may be the same.
        self.copies: list[tuple[Tensor, Tensor]] = []
        self.earlier: Sequence[Work] = ()  # These have to end first.

    def is_done(self) -> bool:
        for step in self.steps:
            if not step.done():
                return False
        return not self.earlier or all(work.is_ready() for work in self.earlier)

    def finish(self) -> None:
        for work in self.earlier:
            work.finish_if_done()
        for step in self.steps:
            step.result()
        for action in self.afterwards:
            action()
        for tensor, values in self.copies:
            if tensor is not values:
                assign(tensor, values)


def torchs_error(name: str, error: Exception) -> Exception:
    how = 'reached its timeout in' if isinstance(error, TimedOutError) else 'failed in'
    failure: Exception = dist.DistBackendError(f'{name} {how} parcelport: {error}')
    failure.__cause__ = error
    return failure


def _value_of(future: Any) -> Any:
    return future.value()


class Work(dist.Work):
    """The first thread that finds the operation done finishes it: the worker, or one that waits."""

    def __init__(self, engine: Engine, name: str, operation: Operation,
                 outputs: list[Tensor]) -> None:
        super().__init__()
        self._engine = engine
        self._name = name
        self._operation = operation
        self._outputs = outputs
        self._lock = threading.Lock()
        self._is_finished = False
        self._error: Exception | None = None
        self._promise: Any = None
        self._future: Any = None

    def finish_if_done(self) -> bool:
        if not self._operation.is_done():
            return False
        with self._lock:
            if self._is_finished:
                return True
            try:
                self._operation.finish()
            except Exception as error:
                self._error = error
            self._operation = Operation()
            self._is_finished = True
            promise = self._promise
        if promise is not None:
            self._fulfil(promise)
        return True

    def is_ready(self) -> bool:
        return self._operation.is_done()

    def _fulfil(self, promise: Any) -> None:
        if self._error is None:
            promise.set_result(self._outputs)
        else:
            promise.set_exception(torchs_error(self._name, self._error))

    def _await_end(self, seconds: float | None) -> None:
        try:
            self._engine.wait_until(self._operation.is_done, seconds)
        except Error as error:
            raise torchs_error(self._name, error)

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        """As in torch, a timeout of 0 stands for the group's."""
        self._await_end(timeout.total_seconds() if timeout and timeout > timedelta(0) else None)
        self.finish_if_done()
        if self._future is not None:
            # Another thread may have finished the work, and be about to complete the future.
            with contextlib.suppress(RuntimeError):
                self._future.wait()
        if self._error is not None:
            raise torchs_error(self._name, self._error)
        return True

    def get_future(self) -> Any:
        # A callback that waited for this future would keep the worker from completing it.
        if self._engine.is_worker():
            self._await_end(None)
            self.finish_if_done()
        with self._lock:
            if self._future is None:
                self._promise = torch.futures.Future()
                # C++ does not see what set_exception sets, but does see a callback that raises.
                self._future = self._promise.then(_value_of)
                if self._is_finished:
                    self._fulfil(self._promise)
        return self._future

    def is_completed(self) -> bool:
        return self.finish_if_done()

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Exception | None:
        return self._error and torchs_error(self._name, self._error)

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def synchronize(self) -> None:
        self.wait()


class _TimedTransfer:
    """A step that ends with its transfer, or at its deadline."""

    def __init__(self, transfer: Transfer) -> None:
        self._transfer = transfer
        self._seconds = self._deadline = math.inf

    def set_timeout(self, seconds: float) -> None:
        if (deadline := time.monotonic() + seconds) < self._deadline:
            self._seconds, self._deadline = seconds, deadline

    def done(self) -> bool:
        return self._transfer.done() or time.monotonic() >= self._deadline

    def result(self) -> None:
        if not self._transfer.done():
            raise self.time_out(self._seconds)
        self._transfer.result()

    def time_out(self, seconds: float) -> TimedOutError:
        peer = 'any rank' if self._transfer.peer is None else f'rank {self._transfer.peer}'
        self._transfer.cancel()
        return TimedOutError(f'waited {seconds:g} s for {peer}')


class TransferWork(Work):
    """A send or a receive. Its timeout runs only while a thread waits for it, as on Gloo. A wait
    for its future cannot be seen here, so the timeout also runs from get_future on."""

    def __init__(self, engine: Engine, name: str, transfer: Transfer, tensor: Tensor,
                 values: Tensor) -> None:
        self._step = _TimedTransfer(transfer)
        operation = Operation(self._step)
        operation.copies.append((tensor, values))
        super().__init__(engine, name, operation, [tensor])
        self._transfer = transfer

    def _await_end(self, seconds: float | None) -> None:
        seconds = self._engine.timeout if seconds is None else seconds
        try:
            self._engine.wait_until(self._step.done, seconds)
        except TimedOutError:
            raise torchs_error(self._name, self._step.time_out(seconds))
        except Error as error:
            raise torchs_error(self._name, error)

    def get_future(self) -> Any:
        self._step.set_timeout(self._engine.timeout)
        return super().get_future()

    def _source_rank(self) -> int:
        if self._transfer.peer is None:
            raise RuntimeError('the receive has no source yet; wait for it first')
        return self._transfer.peer

    source_rank = _source_rank
