"""Actions that take and return Python objects. The only place where anything is pickled."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable
from typing import Any

from ._buffer import Buffer
from ._core import Action, Future, Parcel


def _dump(value: object) -> tuple[Buffer, ...]:
    """The pickle, and then the buffers of its arrays, which protocol 5 leaves out of it."""
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return (data, *(buffer.raw() for buffer in buffers))


def _load(parcel: Parcel) -> Any:
    return pickle.loads(parcel.data, buffers=parcel.chunks)


def _reply(parcel: Parcel, value: object) -> tuple[Buffer, ...]:
    return _dump(value) if parcel.is_call else ()


def handler_of(function: Callable[..., Any]) -> Callable[[Parcel], Any]:
    """The handler that calls `function` with a parcel's arguments."""
    def handle(parcel: Parcel) -> tuple[Buffer, ...]:
        return _reply(parcel, function(*_load(parcel)))

    async def handle_later(parcel: Parcel) -> tuple[Buffer, ...]:
        return _reply(parcel, await function(*_load(parcel)))

    return handle_later if inspect.iscoroutinefunction(function) else handle


class PickledAction:
    """An action whose arguments and result are pickled. See Port.pickled_action."""

    def __init__(self, action: Action) -> None:
        self._action = action
        self.name: str = action.name

    def send(self, peer: int, /, *arguments: object) -> None:
        """Has the peer call its function, as Action.send does."""
        self._action.send(peer, *_dump(arguments))

    def call(self, peer: int, /, *arguments: object, timeout: float | None = None) -> Future[Any]:
        """Has the peer call its function, and returns a future of what that returns."""
        return self._action.call(peer, *_dump(arguments), timeout=timeout)._decode_with(_load)
