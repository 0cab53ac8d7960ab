"""Runs the project's programs, and gives wordcount an independent answer to be checked against."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get('BUILD_DIR', SOURCE / 'build/release'))
BIN = BUILD / 'bin'
PROVIDERS = ('shm', 'tcp')


def run(*command, **options):
    options = {'stdin': subprocess.DEVNULL, 'stdout': subprocess.PIPE} | options
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, errors='replace',
                          timeout=240, **options)


def pprun(ranks, provider='shm'):
    return [BIN / 'pprun', '-n', str(ranks), '--provider', provider]


def count_with_coreutils(paths):
    pipeline = "tr -cs A-Za-z '\\n' | tr A-Z a-z | sed '/^$/d' | sort | uniq -c" \
               " | sort -k1,1nr -k2,2 | sed 's/^ *//'"
    # The end of a file ends a word.
    text = b'\n'.join(Path(path).read_bytes() for path in paths)
    return subprocess.run(['bash', '-o', 'pipefail', '-c', pipeline], input=text, check=True,
                          stdout=subprocess.PIPE, env=os.environ | {'LC_ALL': 'C'}).stdout.decode()


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def output_of(self, *command, **options):
        """The command must succeed, and say nothing on stderr."""
        result = run(*command, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ''))
        return result.stdout

    def assert_fails(self, status, words, *command, **options):
        result = run(*command, **options)
        self.assertIn(words, result.stderr)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertFalse(result.stdout)

    def assert_same_lines(self, found, expected):
        """assertEqual would take minutes to describe a difference between texts this long."""
        lines = zip(found.split('\n') + [None], expected.split('\n') + [None])
        for number, (line, expected_line) in enumerate(lines, 1):
            if line != expected_line:
                self.fail(f'line {number} is {line!r:.80}, not {expected_line!r:.80}')
