# mypy: disable-error-code="import"
"""torch's collectives that only move data."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from . import tensors
from .engine import Engine
from .tensors import memory_of
from .work import Operation


def barrier(engine: Engine) -> Operation:
    """As on Gloo, the earlier collectives have ended when it has."""
    operation = Operation(engine.group.barrier())
    operation.earlier = engine.unfinished_collectives()
    return operation


def broadcast(engine: Engine, tensor: Tensor, root: int) -> Operation:
    is_root = root == engine.rank
    values = tensors.to_read(tensor) if is_root else tensors.to_write(tensor)
    operation = Operation(engine.group.broadcast(memory_of(values), root))
    if not is_root:
        operation.copies.append((tensor, values))
    return operation


def allgather_single(engine: Engine, output: Tensor, input: Tensor) -> Operation:
    tensors.require_match('the output', output, input.dtype, input.numel() * engine.size)
    result = tensors.to_write(output)
    operation = Operation(engine.group.allgather(memory_of(tensors.to_read(input)),
                                                 memory_of(result)))
    operation.copies.append((output, result))
    return operation


def _allgather_in_pieces(engine: Engine, outputs: Sequence[Tensor], input: Tensor) -> Operation:
    flat = torch.empty(engine.size * input.numel(), dtype=input.dtype, device='cpu')
    operation = allgather_single(engine, flat, input)
    operation.copies += tensors.pieces_of(flat, outputs)
    return operation


def allgather(engine: Engine, outputs: Sequence[Tensor], input: Tensor) -> Operation:
    tensors.require_one_for_each_rank('the output list', outputs, engine.size)
    tensors.require_match("this rank's output", outputs[engine.rank], input.dtype, input.numel())
    for output in outputs:
        tensors.require_match('an output', output, input.dtype, output.numel())
    if all(output.numel() == input.numel() for output in outputs):
        return _allgather_in_pieces(engine, outputs, input)
    return _exchange(engine, outputs, [tensors.to_read(input)] * engine.size)


def allgather_coalesced(engine: Engine, output_lists: Sequence[Sequence[Tensor]],
                        inputs: Sequence[Tensor]) -> Operation:
    tensors.require_one_for_each_rank('the list of output lists', output_lists, engine.size)
    if not inputs:
        raise ValueError('allgather_coalesced requires a non-empty input tensor list')
    for outputs in output_lists:
        if len(outputs) != len(inputs):
            raise ValueError(f'an output list has {len(outputs)} tensors, and not {len(inputs)}')
        for output, input in zip(outputs, inputs):
            tensors.require_match('an output', output, input.dtype, input.numel())
    return _allgather_in_pieces(engine, list(itertools.chain(*output_lists)),
                                tensors.concatenate(inputs))


def _exchange(engine: Engine, outputs: Sequence[Tensor | None],
              inputs: Sequence[Tensor | None]) -> Operation:
    """An all-to-all, in which None stands for nothing."""
    sent = [None if input is None else tensors.to_read(input) for input in inputs]
    storages = {input.untyped_storage().data_ptr() for input in sent if input is not None}

    def stand_in(output: Tensor) -> Tensor:
        result = tensors.to_write(output)
        may_overlap = result.untyped_storage().data_ptr() in storages and any(
            tensors.overlap(result, input) for input in sent if input is not None)
        return tensors.empty_like(output) if may_overlap else result

    results = [None if output is None else stand_in(output) for output in outputs]
    operation = Operation(engine.group.alltoall(
        *([bytearray() if part is None else memory_of(part) for part in parts]
          for parts in (sent, results))))
    operation.copies += [pair for pair in zip(outputs, results) if pair[0] is not None]
    return operation


def _only(tensor: Tensor, rank: int, size: int) -> list[Tensor | None]:
    return [tensor if other == rank else None for other in range(size)]


def _list_of_root(engine: Engine, name: str, parts: Sequence[Tensor], root: int,
                  like: Tensor) -> Sequence[Tensor | None]:
    if not 0 <= root < engine.size:
        raise ValueError(f'invalid root rank: {root}')
    if root != engine.rank:
        return [None] * engine.size
    tensors.require_one_for_each_rank(f'the {name} list', parts, engine.size)
    for part in parts:
        tensors.require_match(f'an {name}', part, like.dtype, like.numel())
    return parts


def gather(engine: Engine, outputs: Sequence[Tensor], input: Tensor, root: int) -> Operation:
    return _exchange(engine, _list_of_root(engine, 'output', outputs, root, input),
                     _only(input, root, engine.size))


def gather_single(engine: Engine, output: Tensor, input: Tensor, root: int) -> Operation:
    if root != engine.rank:
        return gather(engine, [], input, root)
    tensors.require_match('the output', output, input.dtype, input.numel() * engine.size)
    result = tensors.to_write(output)
    rows = result.detach().view(engine.size, input.numel())
    operation = gather(engine, rows.unbind(), input, root)
    operation.copies.append((output, result))
    return operation


def scatter(engine: Engine, output: Tensor, inputs: Sequence[Tensor], root: int) -> Operation:
    return _exchange(engine, _only(output, root, engine.size),
                     _list_of_root(engine, 'input', inputs, root, output))


def alltoall(engine: Engine, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Operation:
    tensors.require_one_for_each_rank('the output list', outputs, engine.size)
    tensors.require_one_for_each_rank('the input list', inputs, engine.size)
    return _exchange(engine, outputs, inputs)


def _split(name: str, tensor: Tensor, sizes: Sequence[int], count: int) -> Sequence[Tensor]:
    rows = tensor.size(0)
    if not sizes and rows % count != 0:
        raise ValueError(f"the {name}'s dim 0, of {rows}, does not divide equally across {count} "
                         f"ranks")
    sizes = list(sizes) or [rows // count] * count
    if len(sizes) != count or sum(sizes) != rows:
        raise ValueError(f'the split sizes {sizes} of the {name} must be {count} numbers that add '
                         f'up to its dim 0, of {rows}')
    parts: Sequence[Tensor] = tensor.detach().split(sizes)
    return parts


def alltoall_single(engine: Engine, output: Tensor, input: Tensor, output_sizes: Sequence[int],
                    input_sizes: Sequence[int]) -> Operation:
    return _exchange(engine, _split('output', output, output_sizes, engine.size),
                     _split('input', input, input_sizes, engine.size))
