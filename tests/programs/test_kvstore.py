"""The key-value store as a service, against a dictionary."""

import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

from programs import BIN, PROVIDERS, ProgramTest

SIZES = (0, 1, 1024, 1025, 70_000, 1 << 20)


class Kvstore(ProgramTest):
    def setUp(self):
        super().setUp()
        self.random = random.Random(1)
        self.env = os.environ | {'PP_SERVICE_SECRET': 'test'}

    def start(self, *arguments, **settings):
        pipe = subprocess.PIPE
        process = self.enterContext(subprocess.Popen(
            [BIN / 'kvstore', *arguments], env=self.env | settings, stdin=pipe, stdout=pipe,
            stderr=pipe))
        self.addCleanup(process.kill)
        return process

    def serve(self, provider='shm', where='127.0.0.1:0'):
        self.server = self.start('serve', where, PP_PROVIDER=provider)
        self.address = self.server.stdout.readline().decode().strip()

    def stop_server(self):
        """Returns its last report."""
        self.server.terminate()
        output, errors = self.server.communicate(timeout=120)
        self.assertEqual((self.server.returncode, errors), (0, b''))
        return output.decode()

    def client(self, verb, *key, timeout='-1', **settings):
        return self.start('--timeout', timeout, verb, self.address, *key, **settings)

    def result(self, client, value=b''):
        """What the client printed, or None if the key had no value."""
        output, errors = client.communicate(value, timeout=120)
        self.assertIn(client.returncode, (0, 2), errors)
        return output if client.returncode == 0 else None

    def assert_client_fails(self, client, words):
        self.assertIn(words, client.communicate(timeout=120)[1].decode())
        self.assertEqual(client.returncode, 1)

    def await_report(self, words):
        for _ in range(12000):
            self.server.send_signal(signal.SIGUSR1)
            if words in self.server.stdout.readline().decode():
                return
            time.sleep(0.01)
        self.fail(f'the server never reported {words}')

    def state_of(self, process):
        return Path(f'/proc/{process.pid}/stat').read_text().split()[2]

    def await_state(self, process, state):
        while self.state_of(process) != state:
            self.assertIsNone(process.poll())
            time.sleep(0.001)

    def stop_a_client_in_a_put(self, value):
        client = self.client('put', 'other')
        client.stdin.write(value)  # The client reads only once it has connected.
        client.stdin.flush()
        self.server.send_signal(signal.SIGSTOP)
        self.await_state(self.server, 'T')
        client.stdin.close()
        self.await_state(client, 'S')
        client.send_signal(signal.SIGSTOP)
        self.await_state(client, 'T')
        self.server.send_signal(signal.SIGCONT)
        return client

    def test_clients_see_what_a_dictionary_would_give(self):
        # Each client on tcp spends a while loading libfabric.
        for provider, sizes in zip(PROVIDERS, (SIZES * 3, (1024, 1 << 20))):
            self.serve(provider)
            model = {}
            for size in sizes:
                key, other = (f'key {self.random.randrange(3)}' for _ in range(2))
                model[key] = self.random.randbytes(size)
                self.result(self.client('put', key), model[key])
                for each in {key, other}:
                    self.assertTrue(self.result(self.client('get', each)) == model.get(each))
                if self.random.random() < 0.3:
                    self.assertEqual(self.result(self.client('delete', other)) is None,
                                     model.pop(other, None) is None)
            self.assertIn(f'{len(model)} values, {sum(map(len, model.values()))} bytes',
                          self.stop_server())

    def test_await_runs_out_is_dropped_with_its_client_or_gets_what_another_puts(self):
        self.serve()
        self.assert_client_fails(self.client('await', 'key', timeout='1000'), 'timed out')
        self.await_report(' 0 clients, 0 waiting')
        waiting, killed = self.client('await', 'key'), self.client('await', 'key')
        self.await_report(' 2 clients, 2 waiting')
        killed.kill()
        self.await_report(' 1 clients, 1 waiting')
        value = self.random.randbytes(100_000)
        self.result(self.client('put', 'key'), value)
        self.assertTrue(self.result(waiting) == value)
        self.stop_server()

    def test_stopped_or_killed_client_delays_no_other(self):
        value = self.random.randbytes(4 << 20)
        for provider in PROVIDERS:
            self.serve(provider)
            busy = self.stop_a_client_in_a_put(value)
            self.result(self.client('put', 'key'), value)
            self.assertTrue(self.result(self.client('get', 'key')) == value)
            self.assertEqual(self.state_of(busy), 'T')
            busy.kill()
            self.await_report(' 0 clients')
            self.stop_server()

    def test_client_fails_with_its_server_and_waits_for_the_next(self):
        # A socket that does not listen keeps the port from other programs between the two servers.
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(('127.0.0.1', 0))
        self.serve(where=f'127.0.0.1:{holder.getsockname()[1]}')
        waiting = self.client('await', 'key')
        self.await_report('1 waiting')
        self.server.kill()
        self.server.wait()
        self.assert_client_fails(waiting, 'is lost')
        early = self.client('get', 'key')
        self.serve(where=self.address)
        self.assertIsNone(self.result(early))
        self.stop_server()

    def test_bench_prints_a_line_for_each_verb_and_size_and_leaves_nothing(self):
        self.serve()
        self.assertRegex(self.result(self.client('bench')).decode(),
                         r'^over shm\n((put|get) +\d+ bytes: +[\d.]+ us each, +[\d.]+ MiB/s\n){6}$')
        self.assertIn('0 values, 0 bytes', self.stop_server())

    def test_mistakes_are_reported(self):
        self.serve()
        for arguments, words in (((), 'usage'), (('frob', self.address, 'key'), 'usage'),
                                 (('put', self.address), 'usage'),
                                 (('--timeout', 'soon', 'bench', self.address), 'milliseconds'),
                                 (('get', self.address, 'k' * 65), '64 bytes'),
                                 (('get', 'nowhere', 'key'), 'host:port'),
                                 (('serve', self.address), 'pp_listen')):
            with self.subTest(arguments):
                self.assert_client_fails(self.start(*arguments), words)
        self.assert_client_fails(self.client('get', 'key', PP_SERVICE_SECRET='wrong'), 'secret')
        self.stop_server()
