"""Futures that are awaited, and handlers that are coroutines."""

import asyncio
import functools
import time
import unittest

import numpy as np

import parcelport as pp

from .ranks import BOTH_PROVIDERS, on_ranks


def in_event_loop(test):
    @functools.wraps(test)
    def run(*arguments):
        asyncio.run(test(*arguments))
    return run


class Awaiting(unittest.TestCase):
    @on_ranks(2, BOTH_PROVIDERS)
    @in_event_loop
    async def test_calls_and_collectives_are_awaited_together(self, rank):
        port = pp.Port()
        echo = port.action(lambda parcel: parcel, name='echo')
        async with port:
            total = np.array([rank + 1])
            requests = [b'%d' % size * size for size in range(0, 9000, 90)]
            *replies, _ = await asyncio.gather(*(echo.call(1 - rank, data) for data in requests),
                                               port.world.allreduce(total))
            self.assertEqual((list(map(bytes, replies)), total[0]), (requests, 3))

    @on_ranks(3)
    @in_event_loop
    async def test_a_coroutine_handler_awaits_a_call_while_its_port_closes(self, rank):
        port = pp.Port()

        @port.action
        async def relay(parcel):
            await asyncio.sleep(0.01)
            path = bytes(parcel) + b'%d' % rank
            return path if len(path) == 4 else await relay.call((rank + 1) % 3, path)

        @port.pickled_action
        async def twice(value):
            await asyncio.sleep(0)
            return 2 * value

        async with port:
            if rank == 0:
                self.assertEqual((await relay.call(1)).data, b'1201')
                self.assertEqual(await twice.call(2, [1]), [1, 1])

    @on_ranks(2, BOTH_PROVIDERS)
    @in_event_loop
    async def test_an_idle_loop_sleeps_and_a_parcel_wakes_it(self, rank):
        port, arrived = pp.Port(), asyncio.Event()
        note = port.action(lambda parcel: arrived.set(), name='note')
        async with port:
            await port.world.barrier()
            if rank == 0:
                await asyncio.sleep(0.5)
                note.send(1)
            else:
                before = time.thread_time()
                await arrived.wait()
                self.assertLess(time.thread_time() - before, 0.1)

    def test_a_port_outside_async_with_serves_one_loop_after_another(self):
        port = pp.Port()
        echo = port.action(lambda parcel: parcel, name='echo')
        fail = port.action(lambda parcel: 1 / 0, name='fail')

        async def call(action):
            return bytes(await action.call(0, b'x'))

        with port:
            self.assertEqual([asyncio.run(call(echo)) for _ in range(2)], [b'x', b'x'])
            self.assertRaises(ZeroDivisionError, asyncio.run, call(fail))

    @in_event_loop
    async def test_deadlines_and_cancelation_end_a_call(self):
        port, held = pp.Port(), []
        hold = port.action(lambda parcel: (parcel.defer(), held.append(parcel)), name='hold')
        async with port:
            await asyncio.sleep(0.01)
            with self.assertRaises(pp.TimedOutError):
                await hold.call(0, timeout=0.02)
            future = hold.call(0)
            with self.assertRaises(TimeoutError):
                await asyncio.wait_for(future, 0.02)
            with self.assertRaises(pp.CanceledError):
                await future

    @on_ranks(2)
    @in_event_loop
    async def test_an_exception_fails_the_call_and_ends_async_with(self, rank):
        port = pp.Port()
        port.on_peer_lost(lambda peer, error: None)

        @port.action
        async def fail(parcel):
            await asyncio.sleep(0)
            raise KeyError('missing')

        if rank == 0:
            async with port:
                with self.assertRaisesRegex(pp.RefusedError, 'missing'):
                    await fail.call(1)
            return
        with self.assertRaisesRegex(KeyError, 'missing'):
            async with port:
                await asyncio.Event().wait()
        self.assertEqual((port.closed, asyncio.current_task().cancelling()), (True, 0))

    def test_a_coroutine_handler_with_no_loop_is_an_error(self):
        port = pp.Port()

        @port.action
        async def orphan(parcel):
            return b''

        with port:
            self.assertRaisesRegex(pp.StateError, 'async with', orphan.call(0).result)

    @on_ranks(2)
    @in_event_loop
    async def test_a_start_can_be_canceled(self, rank):
        if rank == 0:
            port = pp.Port()
            with self.assertRaises(TimeoutError):
                async with asyncio.timeout(0.1), port:
                    pass
            self.assertTrue(port.closed)
