"""The key-value store, against a dictionary."""

import os
import random
import signal
import subprocess
import threading
import time
from pathlib import Path

from programs import BIN, PROVIDERS, ProgramTest, pprun

SIZES = (0, 1, 1024, 1025, 70_000, 1 << 20)


class Session:
    """A running store whose two clients read their scripts from pipes."""

    def __init__(self, test, provider, *options):
        self.folder = test.folder / provider
        self.folder.mkdir()
        paths = [self.folder / f'script{rank}' for rank in (1, 2)]
        for path in paths:
            os.mkfifo(path)
        # For reading too, so that opening does not wait for a client that may never come.
        self.scripts = {rank: os.open(path, os.O_RDWR) for rank, path in enumerate(paths, 1)}
        noting_pid = ['sh', '-c', 'echo $$ > pid$PP_RANK; exec "$@"', 'sh']
        self.job = subprocess.Popen([*pprun(3, provider), *options, *noting_pid, BIN / 'kvstore',
                                     *paths],
                                    cwd=self.folder, stdin=subprocess.DEVNULL,
                                    stdout=subprocess.PIPE, text=True)
        self.lines = {0: [], 1: [], 2: []}
        watchdog = threading.Timer(120, self.job.kill)
        watchdog.start()
        for cleanup in self.job.wait, self.job.stdout.close, self.job.kill, watchdog.cancel:
            test.addCleanup(cleanup)

    def tell(self, rank, *commands):
        os.write(self.scripts[rank], ''.join(f'{command}\n' for command in commands).encode())

    def hear(self, rank):
        while not self.lines[rank]:
            line = self.job.stdout.readline()
            if not line:
                raise AssertionError(f'the store ended or hung while rank {rank} was to speak')
            speaker, text = line.rstrip('\n').split(': ', 1)
            self.lines[int(speaker)].append(text)
        return self.lines[rank].pop(0)

    def pid(self, rank):
        return int((self.folder / f'pid{rank}').read_text())

    def is_stopped(self, rank):
        return Path(f'/proc/{self.pid(rank)}/stat').read_text().split()[2] == 'T'

    def stop(self, rank):
        os.kill(self.pid(rank), signal.SIGSTOP)
        while not self.is_stopped(rank):
            time.sleep(0.001)

    def finish(self):
        for script in self.scripts.values():
            os.close(script)
        return self.job.wait()


class Kvstore(ProgramTest):
    def setUp(self):
        super().setUp()
        self.random = random.Random(1)

    def file_of(self, name, size):
        path = self.folder / name
        path.write_bytes(self.random.randbytes(size))
        return path

    def script(self, name, *commands):
        path = self.folder / name
        path.write_text(''.join(f'{command}\n' for command in commands))
        return path

    def play(self, rank, sources, model):
        """Returns random commands on the rank's own keys, their lines, and the files they write."""
        commands, lines, files = ['timeout -1'], [], {}
        for step in range(60):
            verb = self.random.choice(('put', 'put', 'get', 'get', 'delete'))
            key = f'key{rank}.{self.random.randrange(4)}'
            path = self.random.choice(sources) if verb == 'put' else self.folder / f'{rank}.{step}'
            if verb == 'put':
                model[key] = path.read_bytes()
            value = model.pop(key, None) if verb == 'delete' else model.get(key)
            if verb == 'get':
                files[path] = value
            commands.append(f'{verb} {key}' if verb == 'delete' else f'{verb} {key} {path}')
            outcome = 'no value' if value is None else f'{len(value)} bytes'
            lines.append(f'{rank}: {verb} {key}: {outcome}')
        return commands, lines, files

    def test_three_clients_see_what_a_dictionary_would_give(self):
        sources = [self.file_of(f'source{size}', size) for size in SIZES]
        for provider in PROVIDERS:
            with self.subTest(provider):
                model = {}
                plays = {rank: self.play(rank, sources, model) for rank in (1, 2, 3)}
                scripts = [self.script(f'script{rank}', *play[0]) for rank, play in plays.items()]
                output = self.output_of(*pprun(4, provider), BIN / 'kvstore', *scripts).splitlines()
                total = sum(map(len, model.values()))
                self.assertIn(f'0: holds {len(model)} values, {total} bytes', output)
                for rank, (_, lines, files) in plays.items():
                    self.assertEqual([line for line in output if line[0] == str(rank)], lines)
                    for path, value in files.items():
                        self.assertTrue((path.read_bytes() if path.exists() else None) == value)
                        path.unlink(missing_ok=True)

    def test_await_runs_out_or_gets_what_another_client_puts(self):
        source, copy = self.file_of('source', 100_000), self.folder / 'copy'
        session = Session(self, 'shm')
        session.tell(1, 'timeout 20', f'await key {copy}', 'timeout -1', f'await key {copy}')
        self.assertEqual(session.hear(1), 'await key: timed out')
        session.tell(2, 'timeout -1', f'put key {source}')
        self.assertEqual(session.hear(2), 'put key: 100000 bytes')
        self.assertEqual(session.hear(1), 'await key: 100000 bytes')
        self.assertTrue(copy.read_bytes() == source.read_bytes())
        os.kill(session.pid(0), signal.SIGUSR1)
        self.assertEqual(session.hear(0), 'holds 1 values, 100000 bytes')
        self.assertEqual(session.finish(), 0)

    def check_stop(self, session, versions, turn):
        """Client 1 is stopped somewhere in its puts and gets of the key that client 2 needs."""
        busy = [f'{verb} key {path}' for i in range(3)
                for verb, path in (('get', f'seen{i}'), ('put', versions[0]))]
        size = versions[0].stat().st_size
        session.tell(1, *busy)
        time.sleep(self.random.uniform(0, 0.015))
        session.stop(1)

        new = versions[1 + turn % 2]
        session.tell(2, f'put key {new}', f'put own {new}', 'get own copy')
        for command in 'put key', 'put own', 'get own':
            self.assertEqual(session.hear(2), f'{command}: {size} bytes')
        self.assertTrue(session.is_stopped(1))
        self.assertTrue((session.folder / 'copy').read_bytes() == new.read_bytes())

        os.kill(session.pid(1), signal.SIGCONT)
        for command in busy:
            self.assertEqual(session.hear(1), f'{command[:7]}: {size} bytes')
        whole = [version.read_bytes() for version in versions]
        for i in range(3):
            self.assertTrue((session.folder / f'seen{i}').read_bytes() in whole)

    def test_stopped_client_delays_no_other(self):
        versions = [self.file_of(f'version{i}', 4 << 20) for i in range(3)]
        for provider in PROVIDERS:
            with self.subTest(provider):
                session = Session(self, provider)
                for rank in 1, 2:
                    session.tell(rank, 'timeout -1', f'put key {versions[0]}')
                    session.hear(rank)
                for turn in range(5):
                    self.check_stop(session, versions, turn)
                self.assertEqual(session.finish(), 0)

    def test_store_outlives_a_client_and_ends_with_the_last(self):
        source = self.file_of('source', 100_000)
        session = Session(self, 'shm', '--keep-going')
        session.tell(1, 'timeout -1', f'put key {source}')
        session.hear(1)
        os.kill(session.pid(1), signal.SIGKILL)
        session.tell(2, 'timeout -1', 'get key copy')
        self.assertEqual(session.hear(2), 'get key: 100000 bytes')
        self.assertEqual(session.finish(), 128 + signal.SIGKILL)
        self.assertEqual(session.hear(0), 'holds 1 values, 100000 bytes')

    def test_mistakes_are_reported(self):
        self.assert_fails(1, 'usage', BIN / 'kvstore')
        for command, words in (('frob key', 'the commands are'), ('put key', 'the commands are'),
                               ('put key /no/file', '/no/file'), ('put key /', 'regular file'),
                               ('timeout soon', 'milliseconds'), ('delete ' + 'k' * 65, 'long')):
            with self.subTest(command):
                self.assert_fails(1, words, *pprun(2), BIN / 'kvstore', self.script('bad', command))
