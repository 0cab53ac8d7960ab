"""Parcels and calls: what arrives, in which memory, and what becomes of exceptions."""

import array
import gc
import itertools
import pickle
import sys
import threading
import tracemalloc
import unittest
from unittest import mock

import numpy as np

import parcelport as pp

from .ranks import BOTH_PROVIDERS, await_flag, flag, on_ranks

SIZES = 0, 1, 100, 4096, 8191, 8192, 70_000, 3 << 20


def pattern(size):
    return np.random.default_rng(size).bytes(size)


def address_of(buffer):
    return np.frombuffer(buffer, np.uint8).ctypes.data


def with_echo(**settings):
    port = pp.Port(**settings)
    return port, port.action(lambda parcel: (parcel, *parcel.chunks), name='echo')


class Parcels(unittest.TestCase):
    @on_ranks(2, BOTH_PROVIDERS)
    def test_data_and_chunks_of_every_size_arrive_in_order(self, rank):
        shapes = [*((size,) for size in SIZES), *itertools.product((0, 5, 70_000), repeat=3)]
        port, got = pp.Port(), []
        note = port.action(got.append, name='note')
        with port:
            for sizes in shapes:
                note.send(1 - rank, *map(pattern, sizes))
        # The port is closed, and the views are still good.
        self.assertEqual([(parcel.source, bytes(parcel), *parcel.chunks) for parcel in got],
                         [(1 - rank, *map(pattern, sizes)) for sizes in shapes])

    @on_ranks(2, BOTH_PROVIDERS)
    def test_a_flood_both_ways_is_held_back_and_loses_nothing(self, rank):
        port, got = pp.Port(credit_window='4K'), []
        note = port.action(lambda parcel: got.append(int(bytes(parcel))), name='note')
        with port:
            for number in range(30_000):
                note.send(1 - rank, b'%d' % number)
        self.assertEqual(got, list(range(30_000)))

    @on_ranks(2)
    def test_a_buffer_may_change_once_send_has_returned_even_in_a_handler(self, rank):
        port, got = pp.Port(), []
        note = port.action(lambda parcel: got.append(set(bytes(parcel)[::4096])), name='note')

        @port.action
        def send_thrice(parcel):
            values = np.zeros(1 << 20, np.uint8)
            for _ in range(3):
                note.send(1 - rank, values)
                values += 1

        with port:
            if rank == 0:
                send_thrice.send(0)
                port.quiesce()
                values = np.full(1 << 20, 3, np.uint8)
                note.send(1, values)
                values += 1
            else:
                port.quiesce()
        self.assertEqual(got, [{0}, {1}, {2}, {3}] * rank)

    def test_any_buffer_is_sent_in_c_order(self):
        grid = np.arange(40_000, dtype=np.int32).reshape(200, 200)
        port, echo = with_echo()
        with port:
            for buffer in (bytearray(b'abc'), memoryview(b'abcdef')[::2], array.array('d', [1, 2]),
                           grid, grid.T, grid[:3, ::50], np.float32(2), np.zeros((0, 3))):
                self.assertEqual(bytes(echo.call(0, buffer).result()), memoryview(buffer).tobytes())
            dates = np.array(['2020-01-01'], 'datetime64[s]')
            self.assertEqual(bytes(echo.call(0, dates).result()), dates.tobytes())

    @on_ranks(2, BOTH_PROVIDERS)
    def test_an_array_is_sent_and_received_with_no_copy(self, rank):
        values, landing = np.arange(2 << 20), np.zeros(2 << 20, int)
        port = pp.Port()

        @port.action(into=lambda source, size: landing)
        def bounce(parcel):
            self.assertEqual(address_of(parcel), landing.ctypes.data)
            return landing

        with port:
            tracemalloc.start()
            if rank == 0:
                reply = bounce.call(1, values, into=landing).result()
                self.assertEqual(address_of(reply.data), landing.ctypes.data)
            port.quiesce()
            self.assertLess(tracemalloc.get_traced_memory()[1], values.nbytes // 100)
            self.assertEqual(port.counters()['rma_bytes'], 2 * values.nbytes)
        np.testing.assert_array_equal(landing, values)

    def test_short_data_lands_in_the_given_buffer_too(self):
        port, echo = with_echo()
        with port:
            landing = bytearray(b'.....')
            self.assertEqual(echo.call(0, b'abc', into=landing).result().data, b'abc')
            self.assertEqual(landing, b'abc..')
            for size in 6, 100_000:
                with self.assertRaisesRegex(pp.ArgumentError, f'{size} bytes.* only 5'):
                    echo.call(0, bytes(size), into=landing).result()

    @on_ranks(2)
    def test_a_borrowed_buffer_is_held_until_it_is_sent(self, rank):
        port, got = pp.Port(), []
        note = port.action(got.append, name='note')
        with port:
            if rank == 0:
                data = bytearray(pattern(1 << 20))
                future = note.post(1, data)
                self.assertRaises(BufferError, data.clear)
                flag('posted').touch()
                future.result()
                data.clear()
            await_flag('posted')
        self.assertEqual(list(map(bytes, got)), [pattern(1 << 20)] * rank)

    def test_a_view_outlives_its_parcel_and_its_port(self):
        port, echo = with_echo()
        with port:
            replies = [echo.call(0, pattern(size), pattern(size)).result() for size in SIZES]
        views = [(np.frombuffer(reply.data, np.uint8), reply.chunks[0]) for reply in replies]
        del port, echo, replies
        gc.collect()
        litter = [bytes(size) for size in SIZES * 3]
        self.assertEqual([(data.tobytes(), chunk) for data, chunk in views],
                         [(pattern(size),) * 2 for size in SIZES])
        del litter

    def test_bad_arguments_are_named(self):
        port, echo = with_echo(max_parcel_size='1M')
        absent = port.declare('absent')
        self.assertRaisesRegex(pp.StateError, 'pp_start', echo.send, 0)
        self.assertRaisesRegex(pp.ArgumentError, 'name=', port.action, lambda parcel: None)
        with port:
            for kind, words, call in (
                    (TypeError, "bytes-like.*'str'", lambda: echo.send(0, 'text')),
                    (TypeError, 'bytes-like', lambda: echo.send(0, b'', {})),
                    (TypeError, 'rank', echo.send),
                    (TypeError, 'deadline', lambda: echo.call(0, deadline=1)),
                    (ValueError, 'Python objects', lambda: echo.send(0, np.array([{}]))),
                    (ValueError, 'no rank 7', lambda: echo.send(7)),
                    (ValueError, 'no rank -1', lambda: echo.post(-1)),
                    (ValueError, 'timeout is -1', lambda: echo.call(0, timeout=-1)),
                    (ValueError, 'read-only', lambda: echo.call(0, into=b'abc')),
                    (ValueError, 'contiguous', lambda: echo.call(0, into=np.zeros(8)[::2])),
                    (pp.LimitError, 'max_parcel_size', lambda: echo.send(0, bytes(2 << 20))),
                    (pp.NoActionError, 'absent', lambda: absent.send(0)),
                    (pp.StateError, 'too late', lambda: port.declare('late'))):
                self.assertRaisesRegex(kind, words, call)
        self.assertRaisesRegex(pp.StateError, 'closed', echo.send, 0)
        self.assertRaisesRegex(pp.ConfigError, 'provider', pp.Port, provder='tcp')
        self.assertRaisesRegex(pp.ConfigError, 'lanes', pp.Port, lanes=2)

    def test_nothing_leaks(self):
        port, echo = with_echo()
        fail = port.action(lambda parcel: 1 / 0, name='fail')
        short, long = bytearray(10), bytearray(20_000)

        def work():
            for _ in range(300):
                echo.send(0, short, long)
                echo.call(0, long, short, into=bytearray(long)).result()
                port.world.allreduce(short).result()
                with port.expose(short) as region:
                    port.remote(region.handle).get(bytearray(5)).result()
                future = fail.call(0, short)
                self.assertRaises(ZeroDivisionError, future.result)
                self.assertRaises(pp.RefusedError, future.result)
            gc.collect()
            return (sys.getallocatedblocks(), sys.getrefcount(short), sys.getrefcount(long),
                    sys.getrefcount(port._core), sys.getrefcount(None))

        with port:
            for before, after in zip(work(), work()):
                self.assertAlmostEqual(before, after, delta=100)
            short.clear(), long.clear()


class Calls(unittest.TestCase):
    @on_ranks(3, BOTH_PROVIDERS)
    def test_each_future_gets_its_own_reply_while_the_callees_close(self, rank):
        port, echo = with_echo()
        with port:
            if rank == 0:
                futures = {(peer, size): echo.call(peer, pattern(size), b'chunk')
                           for peer in range(3) for size in SIZES}
                for (peer, size), future in reversed(futures.items()):
                    reply = future.result()
                    self.assertEqual((reply.source, reply.data, reply.chunks),
                                     (peer, pattern(size), (b'chunk',)))

    def test_a_handler_returns_nothing_refuses_or_defers(self):
        port, held = pp.Port(), []
        quiet = port.action(lambda parcel: held.append(parcel.is_call), name='quiet')
        refuse = port.action(lambda parcel: parcel.refuse('no room'), name='refuse')
        later = port.action(lambda parcel: (parcel.defer(), held.append(parcel)), name='later')
        with port:
            quiet.send(0)
            self.assertEqual(quiet.call(0).result().data, b'')
            self.assertEqual([held.pop(0), held.pop(0)], [False, True])
            self.assertRaisesRegex(pp.RefusedError, 'no room', refuse.call(0).result)

            answered, dropped, ended = later.call(0), later.call(0), []
            answered.add_done_callback(ended.append)
            port.wait_until(lambda: len(held) == 2)
            self.assertRaises(TimeoutError, answered.result, 0.01)
            held[0].reply(b'now')
            self.assertRaisesRegex(pp.StateError, 'answered', held[0].reply)
            held.clear()
            self.assertEqual(answered.result().data, b'now')
            self.assertEqual(ended, [answered])
            self.assertRegex(str(dropped.exception()), 'dropped it unanswered')

            late, canceled = later.call(0, timeout=0.01), later.call(0)
            self.assertTrue(canceled.cancel())
            self.assertIsInstance(late.exception(), pp.TimedOutError)
            self.assertIsInstance(canceled.exception(), pp.CanceledError)
            unanswered = later.call(0)
        self.assertIsInstance(unanswered.exception(), pp.Error)
        self.assertRaisesRegex(pp.StateError, 'closed', held[-1].reply)

    @on_ranks(2)
    def test_a_request_may_be_changed_once_its_call_has_timed_out(self, rank):
        port, got = pp.Port(), []
        note = port.action(lambda parcel: got.append(bytes(parcel)), name='note')
        with port:
            if rank == 0:
                request = bytearray(4 << 20)
                self.assertIsInstance(note.call(1, request, timeout=0.05).exception(),
                                      pp.TimedOutError)
                request[-1] = 1
                flag('changed').touch()
            else:
                await_flag('changed')
        self.assertEqual([request[-1] for request in got], [0] * rank)

    @on_ranks(2)
    def test_another_thread_answers_while_the_port_closes(self, rank):
        port = pp.Port()

        @port.action
        def later(parcel):
            parcel.defer()
            threading.Timer(0.05, parcel.reply, [b'late']).start()

        with port:
            if rank == 0:
                self.assertEqual(later.call(1).result().data, b'late')

    @on_ranks(2)
    def test_an_exception_fails_the_call_and_reaches_the_handlers_program(self, rank):
        port = pp.Port()

        @port.action
        def fail(parcel):
            raise KeyError('missing')

        wrong = port.action(lambda parcel: 42, name='wrong')
        with port:
            for action, kind, words in (fail, KeyError, 'missing'), (wrong, TypeError, 'bytes'):
                if rank == 0:
                    self.assertRaisesRegex(pp.RefusedError, f'{kind.__name__}.*{words}',
                                           action.call(1).result)
                else:
                    self.assertRaisesRegex(kind, words, port.wait_until, lambda: False)

    def test_exceptions_that_no_wait_has_raised_come_from_close(self):
        port = pp.Port()
        fail = port.action(lambda parcel: int(bytes(parcel)), name='fail')
        with self.assertRaisesRegex(ValueError, 'first') as caught, port:
            for word in b'first', b'second', b'third':
                fail.send(0, word)
        self.assertRegex(caught.exception.__notes__[0], '2 more.*second')
        self.assertTrue(port.closed)

    def test_a_handler_that_waits_gets_an_error_and_does_not_hang(self):
        port, echo = with_echo()
        waits = port.wait, port.close, port.quiesce, port.flush, lambda: echo.call(0).result()
        run = port.action(lambda parcel: waits[parcel.data[0]](), name='run')
        with port:
            for index in range(len(waits)):
                run.send(0, bytes([index]))
                self.assertRaisesRegex(pp.StateError, 'may not wait', port.wait_until, bool)

    @on_ranks(2, BOTH_PROVIDERS)
    def test_threads_share_a_port(self, rank):
        for settings in {}, {'progress_threads': 1}:
            port, echo = with_echo(**settings)
            finished = []

            def work(name):
                for size in range(0, 30_000, 300):
                    self.assertEqual(echo.call(1 - rank, name * size).result().data, name * size)
                finished.append(name)

            with port:
                threads = [threading.Thread(target=work, args=[name])
                           for name in (b'a', b'b', b'c')]
                for step in threading.Thread.start, threading.Thread.join:
                    list(map(step, threads))
                self.assertEqual(len(finished), 3)


class Pickling(unittest.TestCase):
    @on_ranks(2)
    def test_a_pickled_action_takes_and_returns_objects(self, rank):
        port = pp.Port()

        def scale(values, factor):
            return {'rank': port.rank, 'values': values * factor}

        action = port.pickled_action(scale if rank == 1 else 'scale')
        with port:
            if rank == 0:
                action.send(1, 'ab', 2)
                answer = action.call(1, np.arange(100_000), 3).result()
                self.assertEqual(answer['rank'], 1)
                np.testing.assert_array_equal(answer['values'], np.arange(100_000) * 3)

    def test_no_other_action_pickles_or_unpickles(self):
        data = pickle.dumps({'a': 1})
        port, echo = with_echo()
        with port, mock.patch('pickle.loads') as loads:
            self.assertEqual(echo.call(0, data).result().data, data)
            self.assertRaises(TypeError, echo.send, 0, {'a': 1})
        loads.assert_not_called()
