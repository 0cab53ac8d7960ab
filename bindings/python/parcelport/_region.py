"""One-sided memory: the regions that this process exposes, and those of other processes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable

from . import _core
from ._buffer import Buffer, view_of
from ._core import Future
from .errors import ArgumentError

_READ, _WRITE = 1, 2
_ADD, _SWAP, _COMPARE_SWAP = range(3)


class Region:
    """A buffer that other peers may access. See Port.expose.

    Send `handle` to a peer, which gives it to Port.remote. The port holds the buffer until the
    region is revoked or the port is closed.
    """

    def __init__(self, port: _core.Port, exposed: dict[Region, object], buffer: Buffer,
                 readable: bool, writable: bool,
                 on_signal: Callable[[int, int], object] | None) -> None:
        self._port = port
        self._exposed = exposed
        self._revocation: Future[None] | None = None
        view, listener = view_of(buffer), None if on_signal is None else (port, on_signal)
        exposed[self] = view, listener
        try:
            self.handle: bytes = _core.expose(port, view, readable * _READ | writable * _WRITE,
                                              listener)
        except Exception:
            del exposed[self]
            raise

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *exception: object) -> None:
        if not _core.is_closed(self._port):
            self.revoke()._settle()

    def revoke(self) -> Future[None]:
        """Ends the region. Once the future is done, no peer can touch the buffer."""
        if self._revocation is None:
            self._revocation = _core.revoke(self._port, self.handle)
            self._revocation.add_done_callback(self._release)
        return self._revocation

    def _release(self, revocation: Future[None]) -> None:
        if revocation.exception() is None:
            self._exposed.pop(self, None)


def _word(value: int) -> int:
    value = operator.index(value)
    if not -2**63 <= value < 2**64:
        raise ArgumentError(f'{value} does not fit in 64 bits')
    return value % 2**64


def _pairs(spans: Iterable[tuple[int, Buffer]]) -> tuple[tuple[int, Buffer], ...]:
    return tuple((offset, buffer) for offset, buffer in spans)


class Remote:
    """A peer's region. See Port.remote.

    Each access returns a future, and borrows its buffer until that is done. Offsets are in bytes.
    An atomic works on a 64-bit word, and its result is the word's old value, unsigned.
    """

    def __init__(self, port: _core.Port, handle: Buffer) -> None:
        self._port = port
        self.handle: bytes = view_of(handle).tobytes()
        owner, size, rights = _core.describe(port, self.handle)
        self.owner: int = owner
        self.size: int = size
        self.readable: bool = bool(rights & _READ)
        self.writable: bool = bool(rights & _WRITE)

    def get(self, into: Buffer, offset: int = 0) -> Future[None]:
        """Fills `into` from the region."""
        return _core.get(self._port, self.handle, offset, into)

    def put(self, data: Buffer, offset: int = 0, *, signal: int | None = None) -> Future[None]:
        """Writes to the region. The owner's `on_signal` then gets `signal`, if that is given."""
        return _core.put(self._port, self.handle, offset, data, signal)

    def get_many(self, spans: Iterable[tuple[int, Buffer]]) -> Future[None]:
        """One get for any number of pieces, each an offset and the buffer to fill."""
        return _core.access_many(self._port, self.handle, False, _pairs(spans), None)

    def put_many(self, spans: Iterable[tuple[int, Buffer]], *,
                 signal: int | None = None) -> Future[None]:
        """One put for any number of pieces, each an offset and the data."""
        return _core.access_many(self._port, self.handle, True, _pairs(spans), signal)

    def add(self, offset: int, value: int) -> Future[int]:
        """Adds to a word, and wraps around."""
        return _core.atomic(self._port, self.handle, offset, _ADD, _word(value), 0)

    def swap(self, offset: int, value: int) -> Future[int]:
        """Replaces a word."""
        return _core.atomic(self._port, self.handle, offset, _SWAP, _word(value), 0)

    def compare_swap(self, offset: int, expected: int, value: int) -> Future[int]:
        """Replaces a word if it equals `expected`."""
        return _core.atomic(self._port, self.handle, offset, _COMPARE_SWAP, _word(value),
                            _word(expected))
