# mypy: disable-error-code="import"
"""all_reduce of a sparse tensor: the ranks gather the sizes of their parts, and then the parts."""

import hashlib
import struct
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import Future, Group
from . import tensors
from .engine import Engine
from .tensors import memory_of
from .work import Operation

# The number of entries, and a hash of what all ranks must have in common. The size is unusual, so
# that the allgather of these fails against another rank's all_gather.
_HEADER = struct.Struct('<q29s')


def allreduce(engine: Engine, tensor: Tensor, op: Any, seconds: float) -> Operation:
    if op != dist.ReduceOp.SUM:
        raise ValueError('parcelport: unsupported reduction operation; all_reduce of a sparse '
                         'tensor takes only ReduceOp.SUM')
    mine = tensor.detach().coalesce()
    dims = mine.sparse_dim()
    indices, values = tensors.to_read(mine.indices()), tensors.to_read(mine.values())
    layout = hashlib.shake_128(repr((dims, mine.shape, mine.dtype)).encode()).digest(29)
    headers = bytearray(_HEADER.size * engine.size)
    everyones_indices: list[Tensor] = []
    everyones_values: list[Tensor] = []

    def gather_parts(group: Group) -> list[Future[None]]:
        for peer, (count, their_layout) in enumerate(_HEADER.iter_unpack(headers)):
            if their_layout != layout:
                raise ValueError(f'the sparse tensor of rank {peer} has another shape or dtype')
            everyones_indices.append(indices.new_empty((dims, count)))
            everyones_values.append(values.new_empty((count, *values.shape[1:])))
        return [group.alltoall([memory_of(part)] * group.size, map(memory_of, everyones))
                for part, everyones in ((indices, everyones_indices), (values, everyones_values))]

    def add_up() -> None:
        first, *others = (torch.sparse_coo_tensor(*part, mine.shape, check_invariants=True)
                          for part in zip(everyones_indices, everyones_values))
        tensors.assign(tensor, sum(others, first).coalesce())

    agreement = engine.group.allgather(_HEADER.pack(len(values), layout), headers)
    operation = Operation(engine.two_phase.follow(agreement, gather_parts, seconds))
    operation.afterwards.append(add_up)
    return operation
