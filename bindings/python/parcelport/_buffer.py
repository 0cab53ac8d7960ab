"""The type of anything that has the buffer protocol."""

from typing import TYPE_CHECKING, Any, TypeAlias, cast

if TYPE_CHECKING:
    from ._core import _Buffer
    Buffer: TypeAlias = _Buffer
else:
    Buffer = Any


def view_of(buffer: Buffer) -> memoryview:
    return memoryview(cast(bytes, buffer))
