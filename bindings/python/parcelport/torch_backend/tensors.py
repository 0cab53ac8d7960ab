# mypy: disable-error-code="import"
"""Lends the memory of tensors to the library, through a copy where a tensor is not contiguous."""

from collections.abc import Sequence, Sized

import torch
from torch import Tensor

from .. import _core
from .._buffer import Buffer

_PLAIN_TYPES = Tensor, torch.nn.Parameter


def require_dense(tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise ValueError(f'parcelport takes only CPU tensors, and this one is on {tensor.device}')
    if tensor.layout is not torch.strided:
        raise ValueError(f'parcelport takes a tensor of layout {tensor.layout} only in all_reduce, '
                         f'and only if that is torch.sparse_coo')


def require_match(name: str, tensor: Tensor, dtype: torch.dtype, count: int) -> None:
    if tensor.dtype != dtype or tensor.numel() != count:
        raise ValueError(f'{name} has {tensor.numel()} elements of {tensor.dtype}, but must have '
                         f'{count} of {dtype}')


def require_one_for_each_rank(name: str, items: Sized, size: int) -> None:
    if len(items) != size:
        raise ValueError(f'{name} has {len(items)} entries, but the group has {size} ranks')


def _has_plain_memory(tensor: Tensor) -> bool:
    require_dense(tensor)
    return (type(tensor) in _PLAIN_TYPES and tensor.is_contiguous() and not tensor.is_conj()
            and not tensor.is_neg())


def memory_of(tensor: Tensor) -> Buffer:
    """The tensor has plain memory."""
    return _core.memory_at(tensor.data_ptr(), tensor.nbytes, tensor.untyped_storage())


def empty_like(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return torch.empty(tensor.shape, dtype=dtype or tensor.dtype, device='cpu')


def assign(tensor: Tensor, values: Tensor) -> None:
    """Copies on any thread, and unseen by autograd, as a transfer into plain memory is."""
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        (tensor if tensor.is_sparse else tensor.data).copy_(values)


def copy_of(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    require_dense(tensor)
    return empty_like(tensor, dtype).copy_(tensor.detach())


def to_read(tensor: Tensor) -> Tensor:
    """The tensor itself if it has plain memory, and otherwise a copy."""
    return tensor if _has_plain_memory(tensor) else copy_of(tensor)


def to_write(tensor: Tensor) -> Tensor:
    """The tensor itself if it has plain memory, and otherwise a stand-in to assign it from."""
    return tensor if _has_plain_memory(tensor) else empty_like(tensor)


def overlap(one: Tensor, other: Tensor) -> bool:
    """Both have plain memory."""
    start, other_start = one.data_ptr(), other.data_ptr()
    return bool(start < other_start + other.nbytes and other_start < start + one.nbytes)


def concatenate(tensors: Sequence[Tensor]) -> Tensor:
    for tensor in tensors:
        require_dense(tensor)
        if tensor.dtype != tensors[0].dtype:
            raise ValueError(f'the tensors must have one dtype, but have {tensors[0].dtype} and '
                             f'{tensor.dtype}')
    return to_read(torch.cat([tensor.detach().reshape(-1) for tensor in tensors]))


def pieces_of(flat: Tensor, like: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Pairs each tensor with its piece of their concatenation."""
    pieces = flat.view(-1).split([tensor.numel() for tensor in like])
    return [(tensor, piece.view(tensor.shape)) for tensor, piece in zip(like, pieces)]
