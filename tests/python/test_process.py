"""A port among the rest of a process: signals, exit, fork, other threads, and other processes."""

import multiprocessing
import os
import signal
import sys
import textwrap
import threading
import unittest

import parcelport as pp

from .ranks import BOTH_PROVIDERS, BUILD, PPRUN, await_flag, die, flag, fork_ranks, on_ranks, run


def press_ctrl_c_soon():
    """From a thread, which can run only if the blocking call has released the GIL."""
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()


def flood(port, action, size=100):
    while True:
        action.send(1, bytes(size))


def flush_backlog(port, action):
    action.post(1, bytes(1 << 24))
    port.flush()


BLOCKING_CALLS = {
    'wait': lambda port, action: port.wait_until(lambda: False),
    'result': lambda port, action: action.call(1).result(),
    'small sends': flood,
    'large send': lambda port, action: flood(port, action, 1 << 24),
    'flush': flush_backlog,
    'barrier': lambda port, action: port.world.barrier().result(),
    'shrink': lambda port, action: port.world.shrink(),
    'quiesce': lambda port, action: port.quiesce(),
    'close': lambda port, action: port.close(),
    'leave': lambda port, action: (action.post(1, bytes(1 << 24)), port.leave(None)),
}


class CtrlC(unittest.TestCase):
    def interrupt(self, block, rank):
        port = pp.Port()
        action = port.action(lambda parcel: None, name='nothing')
        port.start()
        if rank == 1:
            await_flag('interrupted')
            return
        with self.assertRaises(KeyboardInterrupt):
            press_ctrl_c_soon()
            block(port, action)
        self.assertIs(signal.getsignal(signal.SIGINT), signal.default_int_handler)
        flag('interrupted').touch()

    def test_it_ends_each_blocking_call(self):
        for name, block in BLOCKING_CALLS.items():
            with self.subTest(name):
                fork_ranks(2, lambda rank: self.interrupt(block, rank))

    @on_ranks(2)
    def test_it_ends_a_start(self, rank):
        if rank == 0:
            port = pp.Port()
            with self.assertRaises(KeyboardInterrupt):
                press_ctrl_c_soon()
                port.start()

    @on_ranks(1)
    def test_in_a_handler_it_postpones_the_later_parcels_and_loses_none(self, rank):
        port, got = pp.Port(), []

        @port.action
        def note(parcel):
            got.append(parcel.data[0])
            if got[-1] in (3, 6):
                signal.raise_signal(signal.SIGINT)
            return b'noted'

        with port:
            futures = [note.call(0, bytes([number])) for number in range(10)]
            for last in 3, 6:
                self.assertRaises(KeyboardInterrupt, futures[-1].result)
                self.assertEqual(got, list(range(last + 1)))
            self.assertEqual([future.exception() is None for future in futures],
                             [number not in (3, 6) for number in range(10)])
        self.assertEqual(got, list(range(10)))

    @on_ranks(1)
    def test_in_a_handler_it_is_not_raised_on_another_thread(self, rank):
        port, is_over = pp.Port(), threading.Event()

        def poll():
            port.progress()
            is_over.set()

        def let_another_thread_poll(future):
            threading.Thread(target=poll).start()
            is_over.wait(10)

        with port:
            future = port.world.barrier()
            future.add_done_callback(lambda future: signal.raise_signal(signal.SIGINT))
            future.add_done_callback(let_another_thread_poll)
            self.assertRaises(KeyboardInterrupt, future.result)
        self.assertTrue(is_over.is_set())


class Ends(unittest.TestCase):
    def run_job(self, script, **options):
        prelude = '''
            import sys, threading, parcelport
            port, got = parcelport.Port(), []
            note = port.action(got.append, name='note')
            port.start()
        '''
        return run(PPRUN, '-n', 2, sys.executable, '-c',
                   textwrap.dedent(prelude) + textwrap.dedent(script), **options)

    def test_a_program_that_never_closes_delivers_what_it_sent_and_exits(self):
        self.assertEqual(self.run_job('''
            if port.rank == 0:
                note.send(1, b'short')
                note.post(1, bytes(1 << 22))
                port.expose(bytearray(8)), port.world.barrier(), note.call(1)
            else:
                port.wait_until(lambda: len(got) == 3)
                print([parcel.data.nbytes for parcel in got])
        '''), f'[5, {1 << 22}, 0]\n')

    def test_daemon_threads_that_wait_hold_up_no_exit(self):
        self.assertEqual(self.run_job('''
            def wait(block):
                try:
                    block()
                except parcelport.Error:
                    pass
            group = port.group([0, 1], tag=port.rank)
            for block in lambda: port.wait_until(lambda: False), group.shrink:
                threading.Thread(target=wait, args=[block], daemon=True).start()
        '''), '')

    def test_an_exception_leaves_the_job_and_is_not_hidden(self):
        output = self.run_job('''
            with port:
                1 / port.rank
                port.wait_until(lambda: False)
        ''', passes=False)
        self.assertIn('ZeroDivisionError', output)

    def test_abort_ends_every_rank(self):
        self.assertIn('7', self.run_job('port.abort(7) if port.rank else threading.Event().wait()',
                                        passes=False))

    @on_ranks(2, BOTH_PROVIDERS, killed=[1])
    def test_a_dead_rank_raises_and_hangs_nothing(self, rank):
        port = pp.Port()
        end = port.action(lambda parcel: die(), name='end')
        with self.assertRaises(pp.PeerLostError), port:
            if rank == 0:
                self.assertRaisesRegex(ConnectionError, 'rank 1', end.call(1).result)
                self.assertRaisesRegex(pp.PeerLostError, 'rank 1', port.wait_until, lambda: False)
                self.assertRaises(pp.PeerLostError, end.send, 1)
                flag('checked').touch()
        self.assertTrue(flag('checked').exists())

    @on_ranks(3)
    def test_a_wait_goes_on_until_the_last_other_rank_has_left(self, rank):
        port, got = pp.Port(), []
        note = port.action(got.append, name='note')
        port.start()
        if rank == 0:
            port.wait_until(lambda: port.counters()['peers_lost'] == 1)
            port.wait(0.01), port.wait(0.01)
            flag('noticed').touch()
            with self.assertRaises(pp.PeerLostError) as caught:
                port.wait_until(lambda: False)
            self.assertEqual((len(got), caught.exception.has_left), (2, True))
            return
        if rank == 2:
            await_flag('noticed')
        note.send(0)
        port.leave(None)

    @on_ranks(2)
    def test_a_close_that_meets_a_quiesce_does_not_hang(self, rank):
        port = pp.Port()
        port.on_peer_lost(lambda peer, error: None)
        with port:
            if rank == 0:
                port.quiesce()
                port.leave(0)
        self.assertTrue(port.closed)

    def test_closing_ends_the_waits_of_other_threads(self):
        errors = []

        def wait():
            with self.assertRaisesRegex(pp.StateError, 'closed') as caught:
                port.wait_until(lambda: False)
            errors.append(caught.exception)

        with pp.Port() as port:
            thread = threading.Thread(target=wait)
            thread.start()
        thread.join()
        self.assertEqual(len(errors), 1)
        port.close()


class Fork(unittest.TestCase):
    def test_a_child_that_exits_in_order_leaves_the_parents_job_alone(self):
        self.assertEqual(run(PPRUN, '-n', 2, sys.executable, '-Wignore', '-c', textwrap.dedent('''
            import os, sys, parcelport
            port, held = parcelport.Port(), []
            hold = port.action(lambda parcel: (parcel.defer(), held.append(parcel)), name='hold')
            with port:
                future = hold.call(1 - port.rank, bytes(1 << 20))
                port.wait_until(lambda: held)
                if os.fork() == 0:
                    assert bytes(held.pop()) == bytes(1 << 20) and port.closed
                    sys.exit()
                assert os.wait()[1] == 0
                held[0].reply(b'ok')
                print(bytes(future.result()).decode())
        ''')), 'ok\nok\n')

    @on_ranks(2, BOTH_PROVIDERS)
    def test_workers_get_an_error_from_the_parents_port_and_can_open_their_own(self, rank):
        port = pp.Port()
        echo = port.action(lambda parcel: parcel, name='echo')

        def work():
            self.assertRaisesRegex(pp.StateError, 'forked', echo.send, 0)
            self.assertRaisesRegex(pp.StateError, 'forked', pending.result)
            own = pp.Port(rank=0, size=1)
            again = own.action(lambda parcel: parcel, name='echo')
            with own:
                self.assertEqual(again.call(0, b'own').result().data, b'own')

        with port:
            for _ in range(3):
                pending = echo.call(1 - rank, bytes(1 << 22))
                worker = multiprocessing.get_context('fork').Process(target=work)
                worker.start()
                self.assertEqual(pending.result().data, bytes(1 << 22))
                while worker.is_alive():
                    port.wait(0.01)
                self.assertEqual(worker.exitcode, 0)


class OtherProcesses(unittest.TestCase):
    @on_ranks(2, BOTH_PROVIDERS)
    def test_a_client_connects_calls_and_leaves(self, rank):
        port, events = pp.Port(rank=0, size=1), []
        upper = port.action(lambda parcel: bytes(parcel).upper(), name='upper')
        port.on_peer_lost(lambda peer, error: events.append(('lost', peer)))
        with port:
            if rank == 0:
                address = port.listen('localhost:0', lambda peer: events.append(('came', peer)))
                flag('address').write_text(address)
                flag('listening').touch()
                port.wait_until(lambda: len(events) == 2)
                self.assertEqual(events, [('came', 1), ('lost', 1)])
                return
            await_flag('listening')
            server = port.connect(flag('address').read_text()).result()
            self.assertEqual(upper.call(server, b'a' * 100_000).result().data, b'A' * 100_000)
            self.assertEqual(port.provider(server), os.environ['PP_PROVIDER'])
            self.assertGreater(port.counters(server)['bytes_sent'], 100_000)
            port.disconnect(server).result()
            self.assertRaises(pp.PeerLostError, upper.send, server)

    @on_ranks(2)
    def test_a_job_starts_through_the_programs_allgather(self, rank):
        rounds = []

        def allgather(mine):
            rounds.append(None)
            flag(f'{len(rounds)}.{rank}').write_bytes(mine)
            flag(f'{len(rounds)}.{rank}.written').touch()
            await_flag(f'{len(rounds)}.{1 - rank}.written')
            return [flag(f'{len(rounds)}.{other}').read_bytes() for other in (1, 0)]

        port = pp.Port()
        port.start_with(1 - rank, 2, allgather)
        with port:
            self.assertEqual((port.rank, port.size), (1 - rank, 2))
        self.assertRaises(ZeroDivisionError, pp.Port().start_with, 0, 2, lambda mine: 1 / 0)

    def test_a_job_may_have_ranks_in_c(self):
        script = textwrap.dedent('''
            import parcelport
            port = parcelport.Port()
            greet = port.action(lambda parcel: print(bytes(parcel)), name='greet')
            with port:
                greet.send(0, b'from Python\\0')
        ''')
        self.assertCountEqual(
            run(PPRUN, '-n', 1, BUILD / 'bin/hello', ':', '-n', 1, sys.executable, '-c',
                script).splitlines(), ['rank 0 got "from Python" from rank 1', r"b'hello\x00'"])
