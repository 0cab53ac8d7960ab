"""Groups of peers, and their collectives."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from . import _core
from ._buffer import Buffer, view_of
from ._core import Future
from .errors import ArgumentError

Op = Literal['sum', 'min', 'max', 'product', 'and', 'or', 'xor']

# The values of pp_reduce_op, and those of pp_type with each type's size.
_OPS = {name: value for value, name in enumerate(('sum', 'min', 'max', 'product', 'and', 'or',
                                                  'xor'))}
_TYPES = {'int64': (0, 8), 'uint64': (1, 8), 'float64': (2, 8), 'float32': (3, 4),
          'float16': (4, 2), 'bfloat16': (5, 2), 'int32': (6, 4), 'uint32': (7, 4), 'int8': (8, 1),
          'uint8': (9, 1)}
_KIND_OF_FORMAT = {**dict.fromkeys('bhilqn', 'int'), **dict.fromkeys('BHILQN', 'uint'),
                   **dict.fromkeys('efd', 'float')}
_TO_ALL, _SCATTERED = -1, -2


def _dtype_of(buffer: Buffer) -> str:
    view = view_of(buffer)
    kind = _KIND_OF_FORMAT.get(view.format.lstrip('@=<'))
    return f'{kind}{8 * view.itemsize}' if kind else f'the format {view.format!r}'


class Group:
    """Some peers with an order of collectives of their own. See Port.group and Port.world.

    Every member posts the same collectives in the same order. Each returns a future, and borrows
    its buffers until that is done. A root is an index into `members`. A reduction takes its type
    from its buffers, unless `dtype` names one, such as 'bfloat16'.
    """

    def __init__(self, core: _core.Group, open_groups: set[Group]) -> None:
        self._core = core
        self._open_groups = open_groups
        index, members = core.describe()
        self.index: int = index
        self.members: tuple[int, ...] = members
        self.size: int = len(members)
        open_groups.add(self)

    def __enter__(self) -> Group:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels what is under way, which then fails on the other members too."""
        self._core.close()
        self._open_groups.discard(self)

    def set_timeout(self, timeout: float | None) -> None:
        """Limits each later collective. One that times out fails the group."""
        self._core.set_timeout(timeout)

    def shrink(self, step: int = 0, timeout: float | None = None) -> tuple[Group, int]:
        """Agrees on who is left, and closes this group. Every surviving member calls it.

        Returns the group of the survivors, and the least of their steps.
        """
        survivors, step = self._core.shrink(step, timeout)
        self.close()
        return Group(survivors, self._open_groups), step

    def barrier(self) -> Future[None]:
        """Is done once every member has posted it."""
        return self._core.barrier()

    def broadcast(self, data: Buffer, root: int = 0) -> Future[None]:
        """Copies the root's `data` to every other member's."""
        return self._core.broadcast(data, root)

    def allgather(self, data: Buffer, out: Buffer) -> Future[None]:
        """Fills `out` with every member's `data`, in the members' order."""
        return self._core.allgather(data, out)

    def alltoall(self, data: Iterable[Buffer], out: Iterable[Buffer]) -> Future[None]:
        """Sends data[i] to member i, and fills out[i] from member i. The sizes may differ."""
        return self._core.alltoall(tuple(data), tuple(out))

    def allreduce(self, data: Buffer, out: Buffer | None = None, *, op: Op = 'sum',
                  dtype: str | None = None) -> Future[None]:
        """Reduces every member's `data` into each member's `out`, or else in place."""
        return self._reduce(data, out, _TO_ALL, op, dtype)

    def reduce(self, data: Buffer, out: Buffer | None = None, *, root: int = 0, op: Op = 'sum',
               dtype: str | None = None) -> Future[None]:
        """As allreduce, but only the root gets the result."""
        if not 0 <= root < self.size:
            raise ArgumentError(f'the root is {root}, but the members are 0 to {self.size - 1}')
        return self._reduce(data, out, root, op, dtype)

    def reduce_scatter(self, data: Buffer, out: Buffer, *, op: Op = 'sum',
                       dtype: str | None = None) -> Future[None]:
        """Reduces every member's `data`, of which each member's `out` gets an equal share."""
        return self._reduce(data, out, _SCATTERED, op, dtype)

    def _reduce(self, data: Buffer, out: Buffer | None, root: int, op: str,
                dtype: str | None) -> Future[None]:
        if dtype is None:
            dtype = _dtype_of(data)
            if out is not None and _dtype_of(out) != dtype:
                raise ArgumentError(f'data has {dtype}, but out has {_dtype_of(out)}')
        if dtype not in _TYPES:
            raise ArgumentError(f'cannot reduce {dtype}; the types are {", ".join(_TYPES)}')
        if op not in _OPS:
            raise ArgumentError(f'there is no op {op!r}; the ops are {", ".join(_OPS)}')
        number, size = _TYPES[dtype]
        return self._core.reduce(data, data if out is None else out, root, number, size, _OPS[op])
