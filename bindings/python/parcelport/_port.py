"""Port: one process's end of a job."""

from __future__ import annotations

import atexit
import contextlib
import inspect
import sys
import time
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, overload

from . import _core, _pickled
from ._buffer import Buffer
from ._core import Action, Future, Parcel
from ._group import Group
from ._pickled import PickledAction
from ._region import Region, Remote
from .errors import ArgumentError, ConfigError, Error, PeerLostError, StateError, TimedOutError

if TYPE_CHECKING:
    from ._event_loop import Driver

Handler = Callable[[Parcel], object]
Placer = Callable[[int, int], 'Buffer | None']
LossHandler = TypeVar('LossHandler', bound=Callable[[int, PeerLostError], object])

# How long a port that is not closed in order goes on delivering what it has sent.
PARTING_TIMEOUT = 5.0
_WORLD_TAG, _CLOSING_TAG = 2**64 - 1, 2**64 - 2
_PEER_COUNTERS = ('bytes_sent', 'bytes_received', 'backlog_bytes', 'calls_pending',
                  'accesses_pending')


def _settings_text(settings: dict[str, object]) -> str:
    # Any thread may use a port, and with one GIL a second lane would gain nothing.
    fixed = {'threads': 'multi', 'lanes': 1}
    words = []
    for key, value in {**settings, **fixed}.items():
        if key in settings and key in fixed:
            raise ConfigError(f'{key} cannot be set from Python, where it is always {value}')
        text = str(value)
        quote = "'" if '"' in text else '"'
        if quote in text:
            raise ConfigError(f'the value of {key} may not have both kinds of quotation mark')
        words.append(f'{key}={quote}{text}{quote}')
    return ' '.join(words)


class Port:
    """One process's end of a job. The keyword arguments are the library's settings.

    Register the actions first. `with port:` or `async with port:` then joins the job, and closes
    the port at the end. Any thread may use a port.
    """

    def __init__(self, **settings: object) -> None:
        self._core = _core.open(_settings_text(settings))
        self._rank = self._size = -1
        self._world: Group | None = None
        self._closing_group: _core.Group | None = None
        self._is_closing = False
        self._groups: set[Group] = set()
        self._exposed: dict[Region, object] = {}
        self._loss_handler: Callable[[int, PeerLostError], object] | None = None
        self._unhandled_losses: list[tuple[int, PeerLostError]] = []
        self._losses_to_raise: list[PeerLostError] = []
        self._listeners: list[tuple[_core.Port, Callable[..., object]]] = [
            (self._core, self._note_loss)]
        _open_ports[self] = None
        _core.on_peer_lost(self._core, self._listeners[0])

    # ---- Actions ----

    @overload
    def action(self, handler: Handler, /, *, name: str | None = None,
               into: Placer | None = None) -> Action: ...

    @overload
    def action(self, /, *, name: str | None = None,
               into: Placer | None = None) -> Callable[[Handler], Action]: ...

    def action(self, handler: Handler | None = None, /, *, name: str | None = None,
               into: Placer | None = None) -> Action | Callable[[Handler], Action]:
        """A decorator that makes a function the handler of an action, named after the function.

        The handler gets a Parcel. For a call it returns the reply: None, a buffer, or a tuple of
        the data and chunks. It may be a coroutine function. `into(source, size)` may return the
        buffer that a parcel's data is received into.
        """
        def register(handler: Handler) -> Action:
            return self._register(_name_of(handler, name), handler, into)

        return register if handler is None else register(handler)

    def declare(self, name: str) -> Action:
        """An action that this process only sends to."""
        return self._register(name, None, None)

    def pickled_action(self, function: Callable[..., Any] | str, /) -> PickledAction:
        """A decorator for an action whose arguments and result are pickled.

        Given a name, it returns an action that this process only sends to. Unpickling lets every
        peer run any code in this process.
        """
        if isinstance(function, str):
            return PickledAction(self.declare(function))
        name = _name_of(function, None)
        return PickledAction(self._register(name, _pickled.handler_of(function), None))

    def _register(self, name: str, handler: Handler | None, into: Placer | None) -> Action:
        if self._size > 0:
            raise StateError(f'the action {name!r} comes too late; register every action before '
                             f'start() or `with port:`')
        if into is not None and not callable(into):
            raise TypeError('`into` must be a function of the source and the size')
        if inspect.iscoroutinefunction(handler):
            from . import _event_loop
            handler = _event_loop.handler_of(self._core, handler)
        return _core.register(self._core, name, handler, into)

    # ---- The life cycle ----

    def start(self) -> None:
        """Joins the job that the launcher has made. With no launcher, the job is this process."""
        self._start()

    def start_with(self, rank: int, size: int,
                   allgather: Callable[[bytes], Iterable[Buffer]]) -> None:
        """Joins a job through the program's own allgather, which is trusted with the job's secret.

        `allgather(mine)` returns the bytes of every rank, in order.
        """
        def exchange(mine: bytes) -> bytes:
            everyones: Iterable[Any] = allgather(mine)
            return b''.join(everyones)

        self._start(rank, size, exchange)

    def _start(self, *how: Any) -> None:
        _core.require_may_block(self._core)
        if self._size > 0:
            raise StateError('the port has started already')
        try:
            _core.start(self._core, *how)
            self._rank, self._size = _core.identity(self._core)
            ranks = tuple(range(self._size))
            self._closing_group = _core.open_group(self._core, ranks, _CLOSING_TAG)
            self._world = Group(_core.open_group(self._core, ranks, _WORLD_TAG), self._groups)
        except BaseException:
            self._part(0)
            raise

    def _identity(self) -> tuple[int, int]:
        # A progress thread may run a handler before start() has returned.
        identity = _core.identity(self._core)
        if identity[1] < 0:
            raise StateError('the port has not started; call start(), or use `with port:`')
        return identity

    @property
    def rank(self) -> int:
        """This process's number in the job."""
        return self._rank if self._size > 0 else self._identity()[0]

    @property
    def size(self) -> int:
        """The number of ranks in the job."""
        return self._size if self._size > 0 else self._identity()[1]

    @property
    def closed(self) -> bool:
        """Whether the port is closed. In the child of a fork, the parent's ports are."""
        return _core.is_closed(self._core)

    def close(self) -> None:
        """Waits until every rank has called it and every parcel is handled, and frees the port.

        It raises PeerLostError if a rank was lost, unless the port has a loss handler.
        """
        try:
            arrival = self._begin_closing()
            if arrival is not None:
                arrival._settle()
        except StateError:
            raise
        except BaseException:
            self._part(0)
            raise
        self._end(_core.close)

    def _begin_closing(self) -> Future[None] | None:
        """Once the library's close has begun, only handlers can use the port. So the ranks first
        pass a barrier, until which other threads and tasks can still answer calls."""
        if self.closed:
            return None
        _core.require_may_block(self._core)
        if self._is_closing:
            return None
        self._is_closing = True
        # A member that waits for this rank in a collective would never reach the barrier.
        for group in list(self._groups):
            group.close()
        return self._post_closing_barrier()

    def _post_closing_barrier(self) -> Future[None] | None:
        # The library's own call then reports a rank that is lost.
        with contextlib.suppress(PeerLostError):
            if self._closing_group is not None:
                return self._closing_group.barrier()
        return None

    def leave(self, timeout: float | None = PARTING_TIMEOUT) -> None:
        """Closes the port without waiting for the other ranks, to which this rank is then lost.

        It delivers what it has sent until the timeout, and raises TimedOutError if any is left.
        """
        self._end(lambda core: _core.leave(core, timeout))

    def _part(self, timeout: float) -> None:
        """Leaves while an exception is being raised, which the library's errors must not hide."""
        with contextlib.suppress(Error):
            self.leave(timeout)

    def _end(self, close: Callable[[_core.Port], None]) -> None:
        if self.closed:
            return
        _core.require_may_block(self._core)
        event_loop = sys.modules.get(f'{__package__}._event_loop')
        if event_loop is not None:
            event_loop.stop_driving(self._core)
        try:
            close(self._core)
        except PeerLostError:
            if self._loss_handler is None:
                raise
        finally:
            if self.closed:
                _open_ports.pop(self, None)
                for held in self._groups, self._exposed, self._listeners:
                    held.clear()
                self._loss_handler = None
                if event_loop is not None:
                    event_loop.forget(self._core)

    def abort(self, code: int = 1) -> NoReturn:
        """Ends every rank of the job with this exit code. No atexit function runs."""
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        _core.abort(self._core, code)

    def __enter__(self) -> Port:
        if self._size < 0:
            self.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, exception: BaseException | None,
                 traceback: TracebackType | None) -> None:
        if exception is None or isinstance(exception, SystemExit) and not exception.code:
            self.close()
        else:
            self._part(PARTING_TIMEOUT if isinstance(exception, (Exception, SystemExit)) else 0)

    async def __aenter__(self) -> Port:
        from . import _event_loop
        if self._size < 0:
            await _event_loop.run_in_thread(self.start, on_cancel=lambda: self._part(0))
        self._driving = contextlib.ExitStack()
        self._driver: Driver = self._driving.enter_context(_event_loop.driving(self._core))
        self._driver.host_current_task()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, exception: BaseException | None,
                        traceback: TracebackType | None) -> None:
        from . import _event_loop
        tasks = _event_loop.tasks_of(self._core)
        with self._driving:
            error = self._driver.release_host()
            try:
                if error is not None:
                    raise error from None
                if exception is None:
                    await _event_loop.finish(tasks)
                    arrival = self._begin_closing()
                    with contextlib.suppress(Error):
                        if arrival is not None:
                            await arrival
                    await _event_loop.finish(tasks)
            except BaseException as failure:
                exception = failure
                raise
            finally:
                if exception is not None:
                    for task in tasks:
                        task.cancel()
                self.__exit__(kind, exception, traceback)
        # Parcels that were still under way have started these.
        await _event_loop.finish(tasks)
        _core.raise_reported(self._core)

    # ---- Progress ----

    def progress(self) -> int:
        """Moves data and runs handlers, without waiting. Returns the number of events."""
        return _core.progress(self._core)

    def wait(self, timeout: float | None = None) -> bool:
        """Makes progress until a handler or callback has run, or wake() is called.

        Returns False at the timeout. Unless the port has a loss handler, it raises PeerLostError
        once for each rank that dies, and once when the last other rank has left.
        """
        if self._losses_to_raise:
            raise self._losses_to_raise.pop(0)
        return _core.wait(self._core, timeout)

    def wait_until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """Calls wait() until the condition is true. Raises TimedOutError at the timeout."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not condition():
            self.wait(timeout)
            if deadline is not None:
                timeout = deadline - time.monotonic()
                if timeout <= 0 and not condition():
                    raise TimedOutError('the condition was still false at the timeout')

    def wake(self) -> None:
        """Ends every thread's current or next wait()."""
        _core.wake(self._core)

    def flush(self) -> None:
        """Waits until everything that was sent has reached its rank."""
        _core.flush(self._core)

    def try_flush(self) -> bool:
        """Sends the parcels that wait to share a frame. Returns False if some still wait."""
        return _core.try_flush(self._core)

    def quiesce(self) -> None:
        """Waits until no parcel or transfer of the job is under way. Every rank calls it."""
        _core.require_may_block(self._core)
        # The library lets another rank's close stand for its quiesce.
        self._post_closing_barrier()
        _core.quiesce(self._core)

    # ---- Groups and regions ----

    @property
    def world(self) -> Group:
        """The group of all ranks."""
        if self._world is None:
            raise StateError('the port has not started; call start(), or use `with port:`')
        return self._world

    def group(self, members: Iterable[int], tag: int = 0) -> Group:
        """Opens a group, and sends nothing. Every member gives the same members and tag.

        The members include this process. No two open groups of a port have the same tag.
        """
        if tag in (_WORLD_TAG, _CLOSING_TAG):
            raise ArgumentError(f'the tag {tag} belongs to the port')
        return Group(_core.open_group(self._core, tuple(members), tag), self._groups)

    def expose(self, buffer: Buffer, *, readable: bool = True, writable: bool = False,
               on_signal: Callable[[int, int], object] | None = None) -> Region:
        """Lets peers access a buffer. `on_signal(source, value)` runs after a put with a signal."""
        return Region(self._core, self._exposed, buffer, readable, writable, on_signal)

    def remote(self, handle: Buffer) -> Remote:
        """The region that has this Region.handle."""
        return Remote(self._core, handle)

    # ---- Peers ----

    def listen(self, where: str | None = None,
               on_connect: Callable[[int], object] | None = None) -> str:
        """Lets processes outside the job connect, and returns the address for connect().

        `where` is 'host:port' or ':port'. By default it is any port, on all addresses.
        """
        if on_connect is None:
            return _core.listen(self._core, where, None)
        listener = self._core, on_connect
        self._listeners.append(listener)
        return _core.listen(self._core, where, listener)

    def connect(self, address: str, timeout: float | None = 30) -> Future[int]:
        """Keeps trying to connect to a port that listens. The result is that peer's number."""
        return _core.connect(self._core, address, timeout)

    def disconnect(self, peer: int, timeout: float | None = PARTING_TIMEOUT) -> Future[None]:
        """Delivers what was sent to the peer until the timeout, and then cuts the peer off."""
        return _core.disconnect(self._core, peer, timeout)

    def on_peer_lost(self, handler: LossHandler) -> LossHandler:
        """A decorator for the function that gets each lost peer, and an error that says why."""
        self._loss_handler = handler
        self._losses_to_raise.clear()
        while self._unhandled_losses:
            handler(*self._unhandled_losses.pop(0))
        return handler

    def _note_loss(self, peer: int, error: PeerLostError) -> None:
        if self._loss_handler is not None:
            self._loss_handler(peer, error)
        elif peer < self.size:
            self._unhandled_losses.append((peer, error))
            if not error.has_left or len(self._unhandled_losses) == self.size - 1:
                self._losses_to_raise.append(error)

    def provider(self, peer: int) -> str:
        """The provider that carries parcels to the peer, such as 'shm' or 'tcp'."""
        return _core.provider(self._core, peer)

    def counters(self, peer: int | None = None) -> dict[str, int]:
        """The library's counters, or those of the traffic with one peer."""
        if peer is not None:
            return {name: _core.peer_counter(self._core, peer, name) for name in _PEER_COUNTERS}
        counters: dict[str, int] = {}
        while counter := _core.counter(self._core, len(counters)):
            counters[counter[0]] = counter[1]
        return counters


def _name_of(handler: Callable[..., object], name: str | None) -> str:
    if not callable(handler):
        raise TypeError(f'the handler {handler!r} is not callable; give a name as name=...')
    name = getattr(handler, '__name__', '<nameless>') if name is None else name
    if name.startswith('<') and name.endswith('>'):
        raise ArgumentError(f'the handler {handler!r} has no name of its own; give name=...')
    return name


_open_ports: dict[Port, None] = {}


@atexit.register
def _leave_at_exit() -> None:
    """The other ranks may never close, so a port that is still open leaves without them."""
    is_interrupted = isinstance(getattr(sys, 'last_value', None), KeyboardInterrupt)
    with contextlib.ExitStack() as stack:
        for port in _open_ports:
            stack.callback(port._part, 0 if is_interrupted else PARTING_TIMEOUT)
