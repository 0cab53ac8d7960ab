# mypy: disable-error-code="import"
"""torch's reductions, in the library's types and ops."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._group import Op
from . import tensors
from .engine import Engine
from .tensors import memory_of
from .work import Operation

_OPS: dict[str, Op] = {'SUM': 'sum', 'AVG': 'sum', 'PRODUCT': 'product', 'MIN': 'min', 'MAX': 'max',
                       'BAND': 'and', 'BOR': 'or', 'BXOR': 'xor'}
_OP_NAMES = {int(value): name for name, value in dist.ReduceOp.RedOpType.__members__.items()}
_TYPES = {getattr(torch, name): name
          for name in ('float64', 'float32', 'float16', 'bfloat16', 'int64', 'uint64', 'int32',
                       'uint32', 'int8', 'uint8')}
_TYPES |= {torch.bool: 'uint8', torch.complex32: 'float16', torch.bcomplex32: 'bfloat16',
           torch.complex64: 'float32', torch.complex128: 'float64'}
# The library has no 16-bit integers.
_WIDER = {torch.int16: torch.int32, torch.uint16: torch.uint32}


class Reduction:
    """How one of torch's ops is carried out on one dtype."""

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        self.wider = _WIDER.get(dtype)
        if (self.wider or dtype) not in _TYPES:
            raise ValueError(f'parcelport cannot reduce tensors of {dtype}')
        if (name not in _OPS or dtype.is_complex and name not in ('SUM', 'AVG')
                or dtype.is_floating_point and name.startswith('B')
                or dtype is torch.bool and name == 'AVG'):
            raise ValueError(f'parcelport cannot use ReduceOp.{name} with {dtype}')
        self.dtype = _TYPES[self.wider or dtype]
        # A sum of bytes could leave a bool that is neither 0 nor 1.
        self.op: Op = 'max' if dtype is torch.bool and name == 'SUM' else _OPS[name]
        self.is_average = name == 'AVG'

    def input(self, tensor: Tensor) -> Tensor:
        return tensors.copy_of(tensor, self.wider) if self.wider else tensors.to_read(tensor)

    def output(self, tensor: Tensor) -> Tensor:
        return tensors.empty_like(tensor, self.wider) if self.wider else tensors.to_write(tensor)

    def deliver(self, operation: Operation, size: int, result: Tensor,
                copies: list[tuple[Tensor, Tensor]]) -> None:
        if self.is_average:
            operation.afterwards.append(lambda: _divide(result, size))
        operation.copies += copies


def _divide(tensor: Tensor, divisor: int) -> None:
    is_exact = tensor.is_floating_point() or tensor.is_complex()
    with torch.inference_mode(tensor.is_inference()):
        tensor.data.div_(divisor, rounding_mode=None if is_exact else 'trunc')


_reductions: dict[tuple[int, torch.dtype], Reduction] = {}


def _reduction(op: Any, dtype: torch.dtype) -> Reduction:
    key = int(op.op), dtype
    if key not in _reductions:
        _reductions[key] = Reduction(_OP_NAMES[key[0]], dtype)
    return _reductions[key]


def allreduce(engine: Engine, tensor: Tensor, op: Any) -> Operation:
    how = _reduction(op, tensor.dtype)
    values = how.input(tensor)
    operation = Operation(engine.group.allreduce(memory_of(values), op=how.op, dtype=how.dtype))
    how.deliver(operation, engine.size, values, [(tensor, values)])
    return operation


def allreduce_coalesced(engine: Engine, inputs: Sequence[Tensor], op: Any) -> Operation:
    if not inputs:
        raise ValueError('allreduce_coalesced requires a non-empty tensor list')
    flat = tensors.concatenate(inputs)
    operation = allreduce(engine, flat, op)
    operation.copies += tensors.pieces_of(flat, inputs)
    return operation


def _reduce(engine: Engine, operation: Operation, output: Tensor, input: Tensor, root: int,
            op: Any) -> None:
    how = _reduction(op, input.dtype)
    values = result = how.input(input)
    if root == engine.rank and output is not input:
        result = tensors.empty_like(values)
    operation.steps.append(engine.group.reduce(memory_of(values), memory_of(result), root=root,
                                               op=how.op, dtype=how.dtype))
    if root == engine.rank:
        how.deliver(operation, engine.size, result,
                    [(output, result if output is input else result.view(output.shape))])


def reduce(engine: Engine, tensor: Tensor, root: int, op: Any) -> Operation:
    operation = Operation()
    _reduce(engine, operation, tensor, tensor, root, op)
    return operation


def reduce_scatter_single(engine: Engine, output: Tensor, input: Tensor, op: Any) -> Operation:
    tensors.require_match('the input', input, output.dtype, output.numel() * engine.size)
    how = _reduction(op, input.dtype)
    values, result = how.input(input), how.output(output)
    if tensors.overlap(values, result):
        result = tensors.empty_like(result)
    operation = Operation(engine.group.reduce_scatter(memory_of(values), memory_of(result),
                                                      op=how.op, dtype=how.dtype))
    how.deliver(operation, engine.size, result, [(output, result)])
    return operation


def reduce_scatter(engine: Engine, output: Tensor, inputs: Sequence[Tensor], op: Any) -> Operation:
    tensors.require_one_for_each_rank('the input list', inputs, engine.size)
    tensors.require_match("this rank's input", inputs[engine.rank], output.dtype, output.numel())
    if all(input.numel() == output.numel() for input in inputs):
        return reduce_scatter_single(engine, output, tensors.concatenate(inputs), op)
    operation = Operation()
    for root, input in enumerate(inputs):
        _reduce(engine, operation, output, input, root, op)
    return operation
