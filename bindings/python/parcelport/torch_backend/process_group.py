# mypy: disable-error-code="import", allow-subclassing-any
"""The methods that torch calls on a process group."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from .. import Error
from . import movements, reductions, sparse, tensors
from .engine import Engine
from .messages import Transfer
from .monitored_barrier import monitored_barrier
from .tensors import memory_of
from .work import Operation, TransferWork, Work, torchs_error

NAME = 'parcelport'
_UNSET = timedelta(milliseconds=-1)


def _one(tensors: Any) -> Any:
    """torch wraps each argument in a list, with an entry for each of the process's devices."""
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise ValueError(f'parcelport takes one tensor for each process, and not {len(tensors)}')
    return tensors[0]


def _one_list(lists: Sequence[Any]) -> Sequence[Tensor]:
    return lists if not lists or isinstance(lists[0], Tensor) else _one(lists)  # type: ignore


def _options(kind: Callable[[], Any], given: Any, field: str = '', **fields: Any) -> Any:
    """Each method has a short form too, which takes a field and a timeout in place of options."""
    if isinstance(given, kind):  # type: ignore[arg-type]
        return given
    options = kind()
    for name, value in (*fields.items(), (field or 'timeout', given)):
        if value is not None:
            setattr(options, name, value)
    return options


def _joined(operations: list[Operation]) -> Operation:
    joined = Operation()
    for operation in operations:
        joined.steps += operation.steps
        joined.afterwards += operation.afterwards
        joined.copies += operation.copies
    return joined


class _Methods:
    """Those that torch's ProcessGroup and Backend have in common."""

    _engine: Engine

    def _seconds(self, timeout: timedelta) -> float:
        return self._engine.timeout if timeout == _UNSET else timeout.total_seconds()

    def _collective(self, name: str, options: Any, outputs: Sequence[Tensor],
                    post: Callable[..., Operation], *arguments: Any) -> Work:
        engine = self._engine
        timeout = options.timeout
        if engine.two_phase.failure is not None:
            raise torchs_error(name, engine.two_phase.failure)
        try:
            if timeout != _UNSET:
                engine.group.set_timeout(timeout.total_seconds())
            try:
                operation = post(engine, *arguments)
            finally:
                if timeout != _UNSET:
                    engine.group.set_timeout(engine.timeout)
        except Error as error:
            raise torchs_error(name, error)
        engine.sequence_number += 1
        work = Work(engine, name, operation, list(outputs))
        if options.asyncOp:
            engine.complete_later(work, is_collective=True)
        else:
            work.wait()
        return work

    # ---- Reductions ----

    def allreduce(self, tensors: Any, opts: Any = None, timeout: timedelta | None = None, *,
                  op: Any = None) -> Work:
        opts = _options(c10d.AllreduceOptions, opts, 'reduceOp', timeout=timeout, reduceOp=op)
        tensor = _one(tensors)
        if tensor.is_sparse:
            return self._collective('all_reduce', opts, [tensor], sparse.allreduce, tensor,
                                    opts.reduceOp, self._seconds(opts.timeout))
        return self._collective('all_reduce', opts, [tensor], reductions.allreduce, tensor,
                                opts.reduceOp)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        opts = _options(c10d.AllreduceCoalescedOptions, opts)
        return self._collective('all_reduce_coalesced', opts, tensors,
                                reductions.allreduce_coalesced, tensors, opts.reduceOp)

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None,
               timeout: timedelta | None = None, *, root: int | None = None) -> Work:
        opts = _options(c10d.ReduceOptions, opts, 'rootRank', timeout=timeout, reduceOp=op,
                        rootRank=root)
        tensor = _one(tensors)
        return self._collective('reduce', opts, [tensor], reductions.reduce, tensor, opts.rootRank,
                                opts.reduceOp)

    def reduce_scatter(self, output_tensors: Any, input_tensors: Any, opts: Any = None,
                       timeout: timedelta | None = None, *, op: Any = None) -> Work:
        opts = _options(c10d.ReduceScatterOptions, opts, 'reduceOp', timeout=timeout, reduceOp=op)
        output = _one(output_tensors)
        return self._collective('reduce_scatter', opts, [output], reductions.reduce_scatter, output,
                                _one_list(input_tensors), opts.reduceOp)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor],
                                        opts: Any = None) -> Work:
        opts = _options(c10d.ReduceScatterOptions, opts)
        return self._collective('reduce_scatter_single', opts, outputs, lambda engine: _joined([
            reductions.reduce_scatter_single(engine, output, input, opts.reduceOp)
            for output, input in zip(outputs, inputs, strict=True)]))

    # ---- Other collectives ----

    def barrier(self, opts: Any = None, *, timeout: timedelta | None = None) -> Work:
        opts = _options(c10d.BarrierOptions, opts, timeout=timeout)
        return self._collective('barrier', opts, [], movements.barrier)

    def broadcast(self, tensors: Any, opts: Any = None, timeout: timedelta | None = None, *,
                  root: int | None = None) -> Work:
        opts = _options(c10d.BroadcastOptions, opts, 'rootRank', timeout=timeout, rootRank=root)
        tensor = _one(tensors)
        return self._collective('broadcast', opts, [tensor], movements.broadcast, tensor,
                                opts.rootRank)

    def allgather(self, output_tensors: Any, input_tensors: Any, opts: Any = None, *,
                  timeout: timedelta | None = None) -> Work:
        opts = _options(c10d.AllgatherOptions, opts, timeout=timeout)
        outputs = _one_list(output_tensors)
        return self._collective('all_gather', opts, outputs, movements.allgather, outputs,
                                _one(input_tensors))

    def allgather_coalesced(self, output_lists: list[list[Tensor]], input_list: list[Tensor],
                            opts: Any = None) -> Work:
        return self._collective('all_gather_coalesced', _options(c10d.AllgatherOptions, opts),
                                [output for outputs in output_lists for output in outputs],
                                movements.allgather_coalesced, output_lists, input_list)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor],
                                    opts: Any = None) -> Work:
        opts = _options(c10d.AllgatherOptions, opts)
        return self._collective('all_gather_single', opts, outputs, lambda engine: _joined([
            movements.allgather_single(engine, output, input)
            for output, input in zip(outputs, inputs, strict=True)]))

    def gather(self, output_tensors: Any, input_tensors: Any, opts: Any = None,
               timeout: timedelta | None = None, *, root: int | None = None) -> Work:
        opts = _options(c10d.GatherOptions, opts, 'rootRank', timeout=timeout, rootRank=root)
        outputs = _one_list(output_tensors)
        return self._collective('gather', opts, outputs, movements.gather, outputs,
                                _one(input_tensors), opts.rootRank)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        opts = _options(c10d.GatherOptions, opts)
        return self._collective('gather_single', opts, [output], movements.gather_single, output,
                                input, opts.rootRank)

    def scatter(self, output_tensors: Any, input_tensors: Any, opts: Any = None,
                timeout: timedelta | None = None, *, root: int | None = None) -> Work:
        opts = _options(c10d.ScatterOptions, opts, 'rootRank', timeout=timeout, rootRank=root)
        output = _one(output_tensors)
        return self._collective('scatter', opts, [output], movements.scatter, output,
                                _one_list(input_tensors), opts.rootRank)

    def alltoall(self, output_tensors: list[Tensor], input_tensors: list[Tensor], opts: Any = None,
                 *, timeout: timedelta | None = None) -> Work:
        opts = _options(c10d.AllToAllOptions, opts, timeout=timeout)
        return self._collective('all_to_all', opts, output_tensors, movements.alltoall,
                                output_tensors, input_tensors)

    def all_to_all_single(self, output: Tensor, input: Tensor, output_split_sizes: list[int],
                          input_split_sizes: list[int], opts: Any = None, *,
                          timeout: timedelta | None = None) -> Work:
        opts = _options(c10d.AllToAllOptions, opts, timeout=timeout)
        return self._collective('all_to_all_single', opts, [output], movements.alltoall_single,
                                output, input, output_split_sizes, input_split_sizes)

    # torch's older names.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        seconds = self._seconds(_options(c10d.BarrierOptions, timeout).timeout)
        monitored_barrier(self._engine, seconds, wait_all_ranks)

    # ---- Sends and receives ----

    def _transfer(self, name: str, tensor: Tensor, values: Tensor, peer: int | None, tag: int,
                  post: Callable[[Any, Any, int], Transfer]) -> Work:
        if tag < 0:
            raise ValueError(f'the tag must be nonnegative, and is {tag}')
        if peer is not None and not 0 <= peer < self._engine.size:
            raise ValueError(f'there is no rank {peer} in a group of {self._engine.size}')
        try:
            transfer = post(memory_of(values), peer, tag)
        except Error as error:
            raise torchs_error(name, error)
        work = TransferWork(self._engine, name, transfer, tensor, values)
        self._engine.complete_later(work, is_collective=False)
        return work

    def send(self, tensor_list: list[Tensor], dstRank: int, tag: int) -> Work:
        values = tensors.to_read(_one(tensor_list))
        return self._transfer('send', values, values, dstRank, tag, self._engine.messages.send)

    def recv(self, tensor_list: list[Tensor], srcRank: int | None, tag: int) -> Work:
        # A copy and not an empty stand-in, because the message may be shorter than the tensor.
        tensor = _one(tensor_list)
        return self._transfer('recv', tensor, tensors.to_read(tensor), srcRank, tag,
                              self._engine.messages.receive)

    def recv_anysource(self, tensor_list: list[Tensor], tag: int) -> Work:
        return self.recv(tensor_list, None, tag)

    # ---- The group itself ----

    def getBackendName(self) -> str:
        return NAME

    def _get_sequence_number_for_group(self) -> int:
        return self._engine.sequence_number

    def set_timeout(self, timeout: timedelta) -> None:
        self._engine.set_timeout(timeout)

    def shutdown(self) -> None:
        self._engine.shut_down()

    def abort(self) -> None:
        self._engine.shut_down(has_failed=True)


class Backend(_Methods, c10d.Backend):
    """Serves the calls that reach a process group's backend through torch's dispatcher."""

    # A subclass in Python must give each of these, or torch recurses without end to look it up.
    supports_coalescing = supports_reconfigure = supports_shrinking = False
    supports_splitting = supports_time_estimate = supports_window = False

    def __init__(self, engine: Engine) -> None:
        c10d.Backend.__init__(self, engine.rank, engine.size)
        self._engine = engine

    @property
    def options(self) -> Any:
        return c10d.Backend.Options(NAME, timedelta(seconds=self._engine.timeout))


class ProcessGroup(_Methods, dist.ProcessGroup):
    """A Backend alone would not do, because torch would wrap its Work in one that has no
    is_completed and no source rank."""

    def __init__(self, store: Any, engine: Engine) -> None:
        dist.ProcessGroup.__init__(self, store, engine.rank, engine.size)
        self._engine = engine
        self._backend = Backend(engine)
        self._set_default_backend(self.BackendType.CUSTOM)
        self._register_backend(torch.device('cpu'), self.BackendType.CUSTOM, self._backend)


def create(options: Any) -> Any:
    """torch's creator function."""
    # torch would drop the other devices' backends in favour of the group that this returns.
    if options.process_group._get_backend_name() != 'custom' or options.process_group._device_types:
        raise ValueError('parcelport cannot share a process group with another backend; give it '
                         'one of its own with new_group(backend="parcelport")')
    try:
        engine = Engine(options.store, options.group_rank, options.group_size, options.timeout)
    except Error as error:
        raise torchs_error('init_process_group', error)
    return ProcessGroup(options.store, engine)
