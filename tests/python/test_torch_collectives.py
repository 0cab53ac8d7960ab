"""The backend's collectives, sends and receives. Where Gloo has the same, it is the reference."""

import itertools
import os
import signal
import time
import unittest
import warnings
from datetime import timedelta

from .torch_ranks import in_process_group, join

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp
from torch.testing import assert_close

from .ranks import BOTH_PROVIDERS, await_flag, await_stop, die, flag, on_ranks, stop

DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.int32,
          torch.int8, torch.uint8, torch.bool, torch.complex64, torch.complex128)
OPS = (ReduceOp.SUM, ReduceOp.AVG, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX, ReduceOp.BAND,
       ReduceOp.BOR, ReduceOp.BXOR)
SIZE = 3


def values(seed, *shape, dtype=torch.float32):
    """Small whole numbers, which every dtype reduces exactly."""
    numbers = torch.randint(0, 4, shape, generator=torch.Generator().manual_seed(seed))
    return (numbers * (1 + 1j) if dtype.is_complex else numbers).to(dtype)


def plain(tensor):
    return tensor


def strided(tensor):
    """The same values, with gaps between them and the dimensions in reverse order."""
    return tensor.new_zeros(*reversed(tensor.shape), 2)[..., 0].permute(
        *reversed(range(tensor.dim()))).copy_(tensor)


def collectives(rank, group, make, op=None, **how):
    """Yields a name and a function for each collective, which returns its work and its outputs."""
    def call(function, outputs, *arguments, **options):
        return lambda: (function(*arguments, group=group, **options, **how), outputs)

    def several(seed):
        return [make(seed + 10 * other, 4) for other in range(SIZE)]

    mine, whole, parts = make(rank, 4), make(rank + 5, 4 * SIZE), several(rank)
    if op is not None:
        yield 'all_reduce', call(dist.all_reduce, [mine], mine, op)
        mine = make(rank, 4)
        yield 'reduce', call(dist.reduce, [mine] * (rank == 1), mine, 1, op)
        yield 'all_reduce_coalesced', call(dist.all_reduce_coalesced, parts, parts, op)
        out = make(9, 4)
        yield 'reduce_scatter', call(dist.reduce_scatter, [out], out, several(rank), op)
        out = make(9, 4)
        yield 'reduce_scatter_single', call(dist.reduce_scatter_single, [out], out, whole, op)
        return
    yield 'broadcast', call(dist.broadcast, [mine], mine, 2)
    mine, outs = make(rank, 4), several(7)
    yield 'all_gather', call(dist.all_gather, outs, outs, mine)
    out = make(9, 4 * SIZE)
    yield 'all_gather_single', call(dist.all_gather_single, [out], out, mine)
    lists = [several(7) for _ in range(SIZE)]
    yield 'all_gather_coalesced', call(dist.all_gather_coalesced, sum(lists, []), lists, parts)
    outs = several(7) * (rank == 1)
    yield 'gather', call(dist.gather, outs, mine, outs, 1)
    out = make(9, 4)
    yield 'scatter', call(dist.scatter, [out], out, parts * (rank == 2), 2)
    out = make(9, 4 * SIZE)
    yield 'all_to_all_single', call(dist.all_to_all_single, [out], out, whole)
    out = make(9, SIZE * rank)
    yield 'uneven all_to_all_single', call(dist.all_to_all_single, [out], out, make(rank, 3),
                                           [rank] * SIZE, [0, 1, 2])
    outs = several(7)
    yield 'all_to_all', call(dist.all_to_all, outs, outs, parts)


class AsOnGloo(unittest.TestCase):
    def compare(self, rank, gloo, dtype, op, columns=5, layout=plain, async_op=False):
        """Returns the names of the collectives that Gloo took."""
        def make(seed, rows):
            return values(seed, rows, columns, dtype=dtype)

        compared = []
        for (name, theirs), (_, ours) in zip(
                collectives(rank, gloo, make, op),
                collectives(rank, None, lambda *shape: layout(make(*shape)), op,
                            async_op=async_op)):
            try:
                _, expected = theirs()
            except (RuntimeError, ValueError, TypeError):
                continue
            work, outputs = ours()
            if async_op:
                work.wait()
            if dtype is torch.bool:  # Gloo leaves bytes other than 0 and 1.
                expected = [tensor.view(torch.uint8) != 0 for tensor in expected]
            assert_close(outputs, expected, msg=lambda text: f'{name} {dtype} {op}: {text}')
            compared.append(name)
        return compared

    @in_process_group(SIZE)
    def test_every_dtype_and_op_that_gloo_takes(self, rank):
        warnings.simplefilter('ignore')
        gloo = dist.new_group(backend='gloo')
        compared = {(name, dtype, str(op)) for dtype, op in itertools.product(DTYPES, (None, *OPS))
                    for name in self.compare(rank, gloo, dtype, op)}
        self.assertEqual(len({name for name, _, _ in compared}), 14)
        self.assertEqual({dtype for _, dtype, _ in compared}, set(DTYPES))
        self.assertEqual(len({op for _, _, op in compared}), 1 + len(OPS))

    @in_process_group(SIZE, BOTH_PROVIDERS)
    def test_empty_large_and_strided_tensors_with_and_without_async_op(self, rank):
        warnings.simplefilter('ignore')
        gloo = dist.new_group(backend='gloo')
        for columns, layout, async_op, op in itertools.product(
                (0, 3, 30_000), (plain, strided), (False, True), (None, ReduceOp.AVG)):
            self.assertTrue(self.compare(rank, gloo, torch.float32, op, columns, layout, async_op))


class Collectives(unittest.TestCase):
    @in_process_group(SIZE)
    def test_what_gloo_does_not_take(self, rank):
        short = torch.tensor([30_000, rank], dtype=torch.int16)
        dist.all_reduce(short, ReduceOp.MAX)
        self.assertEqual(short.tolist(), [30_000, 2])

        parts = [torch.zeros(other) for other in range(SIZE)]
        dist.all_gather(parts, torch.full([rank], rank + .5))
        self.assertEqual([part.tolist() for part in parts], [[], [1.5], [2.5, 2.5]])
        share, before = torch.zeros(rank), [part.clone() for part in parts]
        dist.reduce_scatter(share, parts)
        assert_close((share, parts), (SIZE * before[rank], before))

        whole = torch.zeros(SIZE, dtype=torch.int64)
        dist.gather_single(torch.tensor([rank + 1]), whole if rank == 0 else None)
        self.assertEqual(whole.tolist(), [0] * SIZE if rank else [1, 2, 3])

    @in_process_group(SIZE)
    def test_an_output_may_be_part_of_the_input(self, rank):
        for count in 2, 50_000:
            everyones = [values(other, SIZE, count) for other in range(SIZE)]
            rows = everyones[rank].clone()
            dist.reduce_scatter_single(rows[rank], rows.view(-1))
            assert_close(rows[rank], sum(everyones)[rank])
            dist.all_gather_single(rows.view(-1), rows[rank])
            assert_close(rows, sum(everyones))
            rows = everyones[rank].clone()
            dist.all_to_all_single(rows, rows)
            assert_close(rows, torch.stack([other[rank] for other in everyones]))

    @in_process_group(2)
    def test_parameters_and_inference_tensors_and_sparse_ones(self, rank):
        parameter = torch.nn.Parameter(strided(torch.full((2, 3), rank + 1.)))
        with torch.inference_mode():
            inferred = strided(torch.full((2, 3), rank + 1.))
            works = [dist.all_reduce(each, ReduceOp.AVG, async_op=True)
                     for each in (parameter, inferred)]
        for work in works:
            assert_close(work.get_future().wait()[0].data, torch.full((2, 3), 1.5))

        dense = [values(other, 50, 3) * (values(other + 2, 50, 1) == 0) for other in range(2)]
        for parts in dense, [0 * dense[0], dense[1]]:
            sparse = parts[rank].to_sparse(1)
            dist.all_reduce(sparse)
            assert_close(sparse.to_dense(), sum(parts))

    @in_process_group(SIZE)
    def test_sparse_all_reduces_overlap_with_each_other_and_with_dense_ones(self, rank):
        everyones = [[values(other + count, count, 2) for count in (10_000, 0, 3) * 3]
                     for other in range(SIZE)]
        mine = [each for dense in everyones[rank] for each in (dense.to_sparse(), dense.clone())]
        for work in [dist.all_reduce(tensor, async_op=True) for tensor in mine]:
            work.wait()
        for tensors in mine[::2], mine[1::2]:
            assert_close([tensor.to_dense() for tensor in tensors], list(map(sum, zip(*everyones))))
        self.assertRaisesRegex(dist.DistBackendError, 'another shape', dist.all_reduce,
                               torch.ones(1 + rank).to_sparse())

    @in_process_group(2)
    def test_an_operation_ends_while_the_program_is_elsewhere(self, rank):
        tensor = torch.ones(1 << 20)
        work = dist.all_reduce(tensor, async_op=True)
        if rank == 0:
            await_flag('done')
        while not work.is_completed():
            time.sleep(0.001)
        flag('done').touch()
        assert_close(work.result(), [torch.full_like(tensor, 2)])

    @in_process_group(2)
    def test_a_futures_callback_may_wait_for_another_collective(self, rank):
        def again(future):
            return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

        for _ in range(50):
            future = dist.all_reduce(torch.ones(3), async_op=True).get_future().then(again)
            assert_close(future.wait(), torch.full([3], 4.))

    @in_process_group(2)
    def test_a_barrier_ends_after_the_earlier_collectives(self, rank):
        tensor = strided(torch.ones(1000, 1000))
        dist.all_reduce(tensor, async_op=True)
        dist.barrier()
        self.assertTrue((tensor == 2).all())

    @in_process_group(2)
    def test_the_other_ways_into_a_process_group(self, rank):
        group, tensor = dist.group.WORLD, torch.tensor([rank + 1.])
        self.assertEqual((group.name(), dist.get_backend()), ('parcelport', 'parcelport'))
        group.allreduce(tensor, ReduceOp.MAX).wait()
        group.allreduce([tensor], op=ReduceOp.SUM).wait()
        group.broadcast(tensor, 1).wait()
        group._get_backend(torch.device('cpu')).allreduce([tensor]).wait()
        self.assertEqual(tensor.item(), 8)
        summed = functional.all_reduce(tensor, 'sum', group)
        dist.all_reduce(summed)
        self.assertEqual(summed.item(), 32)
        with dist._coalescing_manager():
            dist.all_reduce(tensor)
        self.assertEqual(tensor.item(), 16)
        objects = [None, None]
        dist.all_gather_object(objects, {rank})
        self.assertEqual(objects, [{0}, {1}])

    @in_process_group(1)
    def test_bad_arguments_are_named(self, rank):
        one, two = torch.ones(1), torch.ones(2)
        for words, call in (
                ('BAND with torch.float32', lambda: dist.all_reduce(one, ReduceOp.BAND)),
                ('float8', lambda: dist.all_reduce(one.to(torch.float8_e5m2))),
                ('only CPU tensors', lambda: dist.all_reduce(one.to('meta'))),
                ('sparse_coo', lambda: dist.broadcast(one.to_sparse(), 0)),
                ('2 elements.*must have 1', lambda: dist.all_gather_single(two, one)),
                ('2 entries', lambda: dist.all_gather([one, one], one)),
                ('split sizes', lambda: dist.all_to_all_single(two, two, [1], [2])),
                ('tag', lambda: dist.isend(one, 0, tag=-1)),
                ('another backend', lambda: dist.new_group(backend='cpu:parcelport,cuda:gloo'))):
            self.assertRaisesRegex(ValueError, words, call)


class SendAndRecv(unittest.TestCase):
    @in_process_group(2, BOTH_PROVIDERS)
    def test_tags_match_in_any_order_and_one_tag_keeps_its_order(self, rank):
        messages = [(tag, values(10 * tag + number, count, 3)) for tag in (0, 7, 2**31 - 1)
                    for number, count in enumerate((100_000, 0, 5, 100_000, 5))]
        for layout in plain, strided:
            sends = [dist.isend(layout(tensor), 1 - rank, tag=tag) for tag, tensor in messages]
            for tag, tensor in sorted(messages, key=lambda message: -message[0]):
                got = layout(torch.empty_like(tensor))
                dist.recv(got, 1 - rank, tag=tag)
                assert_close(got, tensor)
            for send in sends:
                send.wait()

    @in_process_group(3)
    def test_a_receive_from_any_rank_outlasts_a_rank_that_has_finished(self, rank):
        if rank == 0:
            got = torch.zeros(1)
            for source in 1, 2:
                self.assertEqual((dist.recv(got), got.item()), (source, source))
            self.assertRaisesRegex(RuntimeError, 'every other rank has left', dist.recv, got)
            return
        if rank == 2:
            await_flag('left')
            time.sleep(0.3)
        dist.send(torch.tensor([float(rank)]), 0)
        dist.destroy_process_group()
        flag('left').touch()

    @in_process_group(2)
    def test_isend_needs_no_receive_even_in_a_group_that_is_idle(self, rank):
        idle = dist.new_group()
        tensors = [torch.full((8000,), float(number * rank)) for number in range(150)]
        sends = [dist.isend(tensor, 0, idle) for tensor in tensors if rank == 1]
        dist.barrier()
        for number, tensor in enumerate(tensors):
            sends[number].wait() if rank == 1 else dist.recv(tensor, 1, idle)
            self.assertEqual(tensor[-1], number)

    @in_process_group(2)
    def test_a_send_that_timed_out_is_not_taken_for_the_next(self, rank):
        tensor = torch.ones(1)
        if rank == 1:
            dist.recv(tensor, 0, tag=1)
            return
        self.assertRaisesRegex(RuntimeError, 'timeout', dist.isend(tensor, 1).wait,
                               timedelta(seconds=0.01))
        self.assertRaisesRegex(RuntimeError, 'earlier send', dist.send, tensor, 1)
        dist.send(tensor, 1, tag=1)

    @in_process_group(2)
    def test_a_message_that_is_too_long_fails_at_both_ends(self, rank):
        for count in 2, 100_000:
            with self.assertRaisesRegex(RuntimeError, f'sent {4 * count} bytes.* only 4'):
                dist.send(torch.ones(count), 1) if rank == 0 else dist.recv(torch.ones(1), 0)


class Groups(unittest.TestCase):
    @in_process_group(4)
    def test_groups_overlap_and_end_by_themselves(self, rank):
        lists = [0, 1, 2], [1, 3], [2]
        groups = [dist.new_group(ranks) for ranks in lists]
        mine = [(ranks, group, torch.tensor([rank])) for ranks, group in zip(lists, groups)
                if rank in ranks]
        for work in [dist.all_reduce(tensor, group=group, async_op=True)
                     for _, group, tensor in (mine[::-1] if rank % 2 else mine)]:
            work.wait()
        for ranks, group, tensor in mine:
            self.assertEqual(tensor.item(), sum(ranks))
            dist.destroy_process_group(group)
        dist.barrier()

    @on_ranks(3)
    def test_it_starts_again_and_again_on_one_store_and_beside_gloo(self, rank):
        store = dist.FileStore(str(flag('store')))
        # A process that died half-way through a start has left these.
        store.add('0//cpu//parcelport/tickets', 1)
        for root in itertools.islice(itertools.cycle(range(3)), 12):
            dist.init_process_group('parcelport', store=store, rank=rank, world_size=3)
            got = torch.zeros(1)
            dist.scatter(got, list(torch.arange(3.).split(1)) if rank == root else None, root)
            self.assertEqual(got.item(), rank)
            dist.destroy_process_group()
        dist.init_process_group('gloo', store=store, rank=rank, world_size=3)
        dist.all_reduce(got, group=dist.new_group(backend='parcelport'))
        self.assertEqual(got.item(), 3)
        dist.destroy_process_group()


class Failures(unittest.TestCase):
    @in_process_group(2)
    def test_timeouts_name_the_rank_that_is_late(self, rank):
        short = timedelta(seconds=0.05)
        groups = [dist.new_group() for _ in range(4)]
        if rank == 1:
            await_flag('timed out')
            return
        for group in groups[:3]:
            group.set_timeout(short)
        tensor = torch.ones(100_000)
        for call in (lambda: dist.all_reduce(tensor, group=groups[0]),
                     lambda: dist.all_reduce(tensor.to_sparse(), group=groups[1]),
                     lambda: dist.recv(tensor, 1, groups[2]),
                     lambda: dist.send(tensor, 1, groups[2]),
                     lambda: dist.barrier(groups[3], timeout=short)):
            self.assertRaisesRegex(dist.DistBackendError, 'timeout.*rank 1', call)
        work = dist.barrier(async_op=True)
        self.assertRaisesRegex(RuntimeError, 'timeout', work.wait, short)
        dist.group.WORLD.abort()
        self.assertRaises(RuntimeError, work.wait)
        flag('timed out').touch()

    @on_ranks(2)
    def test_a_start_times_out(self, rank):
        if rank == 0:
            self.assertRaisesRegex(RuntimeError, '1 of 2 ranks', join, 0, seconds=0.1)

    @in_process_group(3, BOTH_PROVIDERS, killed=[1])
    def test_a_dead_rank_raises_on_the_others_whatever_they_wait_for(self, rank):
        survivors = dist.new_group([0, 2])
        if rank == 1:
            await_flag('posted 0'), await_flag('posted 2')
            die()
        small, large = torch.ones(1), torch.ones(1 << 20)
        works = [dist.all_reduce(large.clone(), async_op=True), dist.barrier(async_op=True),
                 dist.all_reduce(small.to_sparse(), async_op=True), dist.isend(small, 1),
                 dist.isend(large, 1), dist.irecv(large.clone(), 1), dist.irecv(small.clone())]
        future = works[0].get_future()
        flag(f'posted {rank}').touch()
        for call in (future.wait, *(work.wait for work in works), dist.barrier,
                     lambda: dist.send(small, 1), lambda: dist.recv(small, 1)):
            self.assertRaisesRegex(RuntimeError, 'rank 1', call)
        self.assertRaisesRegex(RuntimeError, 'monitoredBarrier', dist.monitored_barrier)
        dist.all_reduce(small, group=survivors)
        self.assertEqual(small.item(), 2)

    @in_process_group(2)
    def test_ranks_that_disagree_get_an_error(self, rank):
        self.assertRaises(dist.DistBackendError, dist.all_reduce, torch.ones(1 + rank))

    @in_process_group(2)
    def test_a_sparse_all_reduce_does_not_match_a_barrier(self, rank):
        with self.assertRaises(dist.DistBackendError):
            dist.barrier() if rank else dist.all_reduce(torch.ones(1).to_sparse())


class StoppedRank(unittest.TestCase):
    """Rank 1 gets SIGSTOP, so it is not lost, and returns no credits."""

    SHORT = timedelta(seconds=0.05)

    def assert_times_out(self, call, *arguments):
        self.assertRaisesRegex(RuntimeError, 'timeout.*rank 1', call, *arguments)

    @in_process_group(2, BOTH_PROVIDERS)
    def test_isend_and_irecv_return_and_keep_their_order(self, rank):
        # More than the library takes for one peer, of both sends and gets.
        counts = [8000, 9000, 9000, 9000] * 350
        numbers = torch.arange(20_000.)
        sent = [numbers[start:start + count] for start, count in enumerate(counts)]
        got = [torch.empty(count) for count in counts]
        if rank == 1:
            works = [dist.isend(tensor, 0) for tensor in sent]
            dist.send(torch.ones(1), 0, tag=1)
            stop()
        else:
            dist.recv(torch.ones(1), 1, tag=1)
            stopped = await_stop()
            works = [dist.isend(tensor, 1) for tensor in sent]
        works += [dist.irecv(tensor, 1 - rank) for tensor in got]
        if rank == 0:
            self.assert_times_out(dist.isend(sent[0], 1, tag=2).wait, self.SHORT)
            os.kill(stopped, signal.SIGCONT)
        for work in works:
            work.wait()
        self.assertTrue(all(map(torch.equal, got, sent)))

    @in_process_group(2, BOTH_PROVIDERS, killed=[1])
    def test_every_wait_times_out_and_abort_returns(self, rank):
        if rank == 1:
            stop()
        stopped, tensor = await_stop(), torch.ones(8000)
        dist.group.WORLD.set_timeout(self.SHORT)
        sends = [dist.isend(tensor, 1) for _ in range(600)]
        self.assert_times_out(sends[-1].wait)
        self.assertRaisesRegex(RuntimeError, 'Rank 1 failed to pass', dist.monitored_barrier,
                               timeout=self.SHORT)
        for work in (dist.isend(tensor, 1, tag=1), dist.irecv(tensor, 1),
                     dist.all_reduce(tensor.to_sparse(), async_op=True)):
            self.assert_times_out(work.get_future().wait)
        dist.group.WORLD.abort()
        os.kill(stopped, signal.SIGKILL)

    @in_process_group(2, BOTH_PROVIDERS, killed=[1])
    def test_a_sparse_all_reduce_times_out_after_the_ranks_have_agreed(self, rank):
        sparse = torch.ones(100_000).to_sparse()
        if rank == 1:
            dist.all_reduce(sparse, async_op=True)
            dist.send(torch.ones(1), 0)  # Rank 0 then has this rank's part of the agreement.
            stop()
        dist.recv(torch.ones(1), 1)
        stopped = await_stop()
        self.assert_times_out(
            lambda: dist.group.WORLD.allreduce(sparse, timeout=10 * self.SHORT).wait())
        self.assert_times_out(dist.barrier)
        os.kill(stopped, signal.SIGKILL)
