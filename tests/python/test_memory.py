"""Regions, and the collectives of groups."""

import unittest

import numpy as np
from numpy.testing import assert_array_equal

import parcelport as pp

from .ranks import BOTH_PROVIDERS, die, on_ranks


def exchange_handles(port, region):
    handles = np.empty((port.size, len(region.handle)), np.uint8)
    port.world.allgather(region.handle, handles).result()
    return [port.remote(handle) for handle in handles]


class Regions(unittest.TestCase):
    @on_ranks(2, BOTH_PROVIDERS)
    def test_puts_gets_signals_and_atomics(self, rank):
        values, signals = np.zeros(100_000, np.int64), []
        with pp.Port() as port, port.expose(
                values, writable=True, on_signal=lambda *both: signals.append(both)) as region:
            remote = exchange_handles(port, region)[1 - rank]
            self.assertEqual((remote.owner, remote.size, remote.writable),
                             (1 - rank, values.nbytes, True))
            remote.put(np.arange(1, 100_000), 8, signal=2**63 + rank).result()
            port.wait_until(lambda: signals)
            self.assertEqual(signals, [(1 - rank, 2**63 + 1 - rank)])
            assert_array_equal(values, np.arange(100_000))
            port.world.barrier().result()

            self.assertEqual(remote.add(40, -7).result(), 5)
            self.assertEqual(remote.swap(40, 9).result(), 2**64 - 2)
            self.assertEqual(remote.compare_swap(40, 8, 1).result(), 9)
            self.assertEqual(remote.compare_swap(40, 9, 1).result(), 9)
            got = np.zeros(3, np.int64)
            remote.get(got, 32).result()
            assert_array_equal(got, [4, 1, 6])

            remote.put_many([(0, got[:1]), (800, got[1:])], signal=7).result()
            first, second = np.zeros(2, np.int64), np.zeros(2, np.int64)
            remote.get_many([(800, first), (0, second)]).result()
            assert_array_equal([first, second], [[1, 6], [4, 1]])
            port.wait_until(lambda: (1 - rank, 7) in signals)
            port.world.barrier().result()

    def test_the_buffer_is_held_until_it_is_revoked_or_the_port_closes(self):
        revoked, left = bytearray(8), bytearray(8)
        with pp.Port() as port:
            port.expose(left)
            with port.expose(revoked):
                self.assertRaises(BufferError, revoked.clear)
            revoked.clear()
            self.assertRaises(BufferError, left.clear)
        left.clear()

    def test_bad_regions_and_accesses_are_named(self):
        with pp.Port() as port:
            self.assertRaisesRegex(ValueError, 'read-only', port.expose, b'abc', writable=True)
            self.assertRaisesRegex(ValueError, 'contiguous', port.expose, np.zeros(8)[::2])
            self.assertRaisesRegex(ValueError, '256 bytes', port.remote, b'short')
            self.assertRaises(pp.AccessError, port.remote, bytes(256))
            remote = port.remote(port.expose(b'abcdefgh').handle)
            self.assertRaises(pp.AccessError, remote.put, b'x')
            self.assertRaises(pp.AccessError, remote.get, bytearray(9))
            self.assertRaisesRegex(ValueError, '-1', remote.get, bytearray(1), -1)
            self.assertRaisesRegex(ValueError, '64 bits', remote.add, 0, 2**64)

    @on_ranks(2, ['tcp'])
    def test_the_failure_of_a_dropped_future_comes_from_quiesce(self, rank):
        with pp.Port() as port:
            with port.expose(bytearray(8), writable=True) as region:
                remote = exchange_handles(port, region)[1 - rank]
            port.world.barrier().result()
            remote.put(b'too late')
            self.assertRaises(pp.AccessError, port.quiesce)


class Groups(unittest.TestCase):
    @on_ranks(3, BOTH_PROVIDERS)
    def test_each_collective(self, rank):
        with pp.Port() as port:
            world = port.world
            self.assertEqual((world.index, world.members), (rank, (0, 1, 2)))
            for count in 0, 3, 60_000:
                rows = np.arange(3 * count).reshape(3, count)
                mine, total = rows[rank], rows.sum(axis=0)
                summed, reduced, spread = mine.copy(), np.zeros_like(mine), mine.copy()
                gathered, share = np.zeros_like(rows), np.zeros_like(mine)
                parts = [np.zeros(count * rank) for _ in range(3)]
                for future in [
                        world.allreduce(summed), world.reduce(mine, reduced, root=1),
                        world.broadcast(spread, root=2), world.allgather(mine, gathered),
                        world.reduce_scatter(rows, share), world.barrier(),
                        world.alltoall([np.full(count * to, rank, float) for to in range(3)],
                                       parts)]:
                    future.result()
                assert_array_equal(summed, total)
                assert_array_equal(reduced, total * (rank == 1))
                assert_array_equal(spread, rows[2])
                assert_array_equal(gathered, rows)
                assert_array_equal(share, 3 * mine)
                assert_array_equal(parts, [np.full(count * rank, source) for source in range(3)])

    @on_ranks(2)
    def test_each_type_and_op(self, rank):
        ops = {'sum': np.add, 'min': np.minimum, 'max': np.maximum, 'product': np.multiply}
        bitwise = {'and': np.bitwise_and, 'or': np.bitwise_or, 'xor': np.bitwise_xor}
        with pp.Port() as port:
            for dtype in 'f2', 'f4', 'f8', 'i1', 'u1', 'i4', 'u4', 'i8', 'u8':
                rows = np.array([[3, -6, 5], [6, 7, 1]]).astype(dtype)
                for op, function in (ops if dtype[0] == 'f' else ops | bitwise).items():
                    result = np.empty(3, dtype)
                    port.world.allreduce(rows[rank], result, op=op).result()
                    assert_array_equal(result, function(*rows), f'{dtype} {op}')
            halves = np.array([1.5], np.float32).view(np.uint16)[1:].copy()
            port.world.allreduce(halves, dtype='bfloat16').result()
            self.assertEqual(halves[0], np.array([3], np.float32).view(np.uint16)[1])

    def test_bad_arguments_are_named(self):
        with pp.Port() as port:
            world, values = port.world, np.zeros(4)
            for words, call in (
                    ('int16', lambda: world.allreduce(np.zeros(2, np.int16))),
                    ("'>d'", lambda: world.allreduce(np.zeros(2, '>f8'))),
                    ('float64.*int64', lambda: world.allreduce(values, np.zeros(4, int))),
                    ("no op 'mean'", lambda: world.allreduce(values, op='mean')),
                    ('integers', lambda: world.allreduce(values, op='xor')),
                    ('must have 24', lambda: world.allreduce(values, np.zeros(3))),
                    ('must have 0', lambda: world.allreduce(bytearray(3), dtype='int32')),
                    ('overlaps', lambda: world.allreduce(values[:3], values[1:])),
                    ('read-only', lambda: world.allreduce(b'abc')),
                    ('root is 1', lambda: world.reduce(values, root=1)),
                    ('root', lambda: world.broadcast(values, root=1)),
                    ('must have 32', lambda: world.allgather(values, np.zeros(5))),
                    ('1 members', lambda: world.alltoall([], [])),
                    ('overlaps', lambda: world.alltoall([values], [values]))):
                self.assertRaisesRegex(pp.ArgumentError, words, call)
            with port.group([0]) as group:
                group.barrier().result()
            self.assertRaisesRegex(pp.StateError, 'closed', group.barrier)

    @on_ranks(3)
    def test_a_subgroup_has_its_own_order_and_timeout(self, rank):
        with pp.Port() as port:
            if rank > 0:
                group, value = port.group([2, 1], tag=5), np.array([rank])
                group.broadcast(value).result()
                self.assertEqual((value[0], group.index), (2, 2 - rank))
                if rank == 1:
                    group.set_timeout(0.05)
                    self.assertRaises(pp.TimedOutError, group.barrier().result)
            port.world.barrier().result()

    @on_ranks(2)
    def test_a_rank_that_closes_fails_the_collective_that_waits_for_it(self, rank):
        with pp.Port() as port:
            if rank == 0:
                self.assertRaises(pp.PeerLostError, lambda: port.world.barrier().result())

    @on_ranks(3, killed=[1])
    def test_the_survivors_shrink_and_go_on(self, rank):
        port, lost = pp.Port(), []
        port.on_peer_lost(lambda peer, error: lost.append(peer))
        with port:
            port.quiesce()
            if rank == 1:
                die()
            self.assertRaises(pp.PeerLostError, lambda: port.world.barrier().result())
            group, step = port.world.shrink(step=10 + rank)
            total = np.array([rank])
            group.allreduce(total).result()
            self.assertEqual((group.members, step, total[0]), ((0, 2), 10, 2))
        self.assertEqual(lost, [1])
