"""Makes a port's progress from an asyncio event loop, which sleeps on the port's descriptor."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator
from typing import Any, TypeVar

from . import _core
from ._core import Future, Parcel
from .errors import StateError

T = TypeVar('T')


class Driver:
    """Drives one port, for as long as a task awaits one of its futures or is in `async with`."""

    def __init__(self, port: _core.Port) -> None:
        self.loop = asyncio.get_running_loop()
        self.users = 0
        # The tasks that await a future, oldest first.
        self.waiters: dict[asyncio.Future[None], None] = {}
        # The task inside `async with`, which a handler's exception cancels.
        self.host: asyncio.Task[Any] | None = None
        self.hosts_error: Exception | None = None
        self.is_host_leaving = False
        # The exceptions of handlers that no task has taken. They go back to the port at the end.
        self.errors: list[Exception] = []
        self._port = port
        self._thread = threading.get_ident()
        self._descriptor: int | None = _core.descriptor(port)
        self._is_scheduled = False
        self.loop.add_reader(self._descriptor, self._on_readable)
        self._schedule()

    def call_soon(self, callback: Callable[..., object], *arguments: object) -> None:
        """From any thread."""
        if threading.get_ident() == self._thread:
            callback(*arguments)
        elif not self.loop.is_closed():
            self.loop.call_soon_threadsafe(callback, *arguments)

    def host_current_task(self) -> None:
        self.host = asyncio.current_task()

    def release_host(self) -> Exception | None:
        """Returns the exception for which the host was canceled, if it was."""
        self.is_host_leaving = True
        if self.host is None or self.hosts_error is None:
            return None
        self.host.uncancel()
        return self.hosts_error

    def stop(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            del _drivers[self._port]
            _core.disarm(self._port)
            self.call_soon(self.loop.remove_reader, descriptor)
            while self.errors:
                _core.report(self._port, self.errors.pop(0))

    def _schedule(self) -> None:
        if not self._is_scheduled and not self.loop.is_closed():
            self._is_scheduled = True
            self.loop.call_soon(self._run)

    def _on_use(self) -> None:
        self.call_soon(self._schedule)

    def _on_readable(self) -> None:
        if not self._is_scheduled:
            self._run()

    def _run(self) -> None:
        self._is_scheduled = False
        if self._descriptor is None or _core.is_closed(self._port):
            return
        _core.disarm(self._port)
        try:
            if _core.progress(self._port) == 0 and _core.arm(self._port, self._on_use):
                return
        except Exception as error:
            self._pass_on(error)
        except BaseException:
            self._schedule()
            raise
        self._schedule()

    def _pass_on(self, error: Exception) -> None:
        """Raises a handler's exception in a task that waits for the port."""
        waiter = next((waiter for waiter in self.waiters if not waiter.done()), None)
        if self.host is None and waiter is not None:
            waiter.set_exception(error)
        elif self.host is not None and self.hosts_error is None and not self.is_host_leaving:
            self.hosts_error = error
            self.host.cancel()
        else:
            self.errors.append(error)


_drivers: dict[_core.Port, Driver] = {}
# An event loop holds only weak references to its tasks.
_handler_tasks: dict[_core.Port, set[asyncio.Task[Any]]] = {}


@contextlib.contextmanager
def driving(port: _core.Port) -> Iterator[Driver]:
    driver = _drivers.get(port)
    if driver is not None and driver.loop is not asyncio.get_running_loop():
        if driver.loop.is_running():
            raise StateError('another event loop is driving the port')
        driver.stop()
    if port not in _drivers:
        _drivers[port] = Driver(port)
    driver = _drivers[port]
    driver.users += 1
    try:
        yield driver
    finally:
        driver.users -= 1
        if driver.users == 0:
            driver.stop()


def stop_driving(port: _core.Port) -> None:
    """Comes before the port closes its descriptor."""
    if port in _drivers:
        _drivers[port].stop()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def await_future(port: _core.Port, future: Future[T]) -> Generator[Any, None, T]:
    """Future.__await__."""
    if not future.done():
        with driving(port) as driver:
            waiter = driver.loop.create_future()
            future.add_done_callback(lambda _: driver.call_soon(_wake, waiter))
            driver.waiters[waiter] = None
            try:
                yield from waiter.__await__()
            except asyncio.CancelledError:
                if not _core.is_closed(port):
                    future.cancel()
                raise
            finally:
                del driver.waiters[waiter]
            # The round in which a handler raised may have ended this future too.
            if driver.host is None and driver.errors:
                raise driver.errors.pop(0)
    return future.result()


def handler_of(port: _core.Port,
               function: Callable[[Parcel], Awaitable[object]]) -> Callable[[Parcel], None]:
    """The handler that runs a coroutine function as a task."""
    tasks = _handler_tasks.setdefault(port, set())

    async def run(parcel: Parcel) -> None:
        try:
            result = await function(parcel)
        except Exception as error:
            parcel._conclude(None, error)
        except asyncio.CancelledError:
            with contextlib.suppress(StateError):
                parcel.refuse('the handler was canceled')
            raise
        else:
            parcel._conclude(result, None)

    def start(parcel: Parcel) -> None:
        task = asyncio.get_running_loop().create_task(run(parcel))
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    def handle(parcel: Parcel) -> None:
        driver = _drivers.get(port)
        if driver is None and asyncio._get_running_loop() is None:
            raise StateError(f'the handler {function!r} is a coroutine function, but no event loop '
                             f'is running; use the port in `async with`')
        parcel._keep_for_coroutine()
        if driver is None:
            start(parcel)
        else:
            driver.call_soon(start, parcel)

    return handle


def tasks_of(port: _core.Port) -> set[asyncio.Task[Any]]:
    """The tasks of the port's handlers that are running."""
    return _handler_tasks.get(port, set())


def forget(port: _core.Port) -> None:
    _handler_tasks.pop(port, None)


async def finish(tasks: set[asyncio.Task[Any]]) -> None:
    while tasks:
        await asyncio.wait(tasks)


async def run_in_thread(function: Callable[[], None], on_cancel: Callable[[], None]) -> None:
    try:
        await asyncio.to_thread(function)
    except asyncio.CancelledError:
        on_cancel()
        raise
