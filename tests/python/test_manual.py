"""The manual's Python is real: each block is a program that runs as its page shows."""

import importlib.util
import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

from docs.manual import PAGES, page

from .ranks import BUILD, run


def programs():
    """Each block's file name, its text, and the console block after it."""
    for each in PAGES:
        for block, following in zip(each.blocks, [*each.blocks[1:], None]):
            if block.language == 'python':
                assert following and following.language == 'console', block.text
                yield re.match(r'# (\w+\.py)', block.text)[1], block.text, following.text


class Manual(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write_programs(self, with_torch):
        chosen = [program for program in programs() if ('import torch' in program[1]) == with_torch]
        self.assertTrue(chosen)
        for name, text, _ in chosen:
            (self.folder / name).write_text(text)
        return chosen

    def assert_print_what_they_show(self, chosen):
        (self.folder / 'python').symlink_to(sys.executable)
        path = f'{BUILD}/bin:{Path(sys.executable).parent}:{self.folder}:{os.environ["PATH"]}'
        variables = {'PATH': path, 'OMP_NUM_THREADS': '1', 'XDG_CONFIG_HOME': str(self.folder)}
        for name, _, console in chosen:
            for command, shown in re.findall(r'^\$ (.*)\n((?:[^$].*\n)*)', console, re.M):
                with self.subTest(name, command=command):
                    self.assertEqual(run('bash', '-o', 'pipefail', '-c', command, cwd=self.folder,
                                         env=os.environ | variables), shown)


class Package(Manual):
    def test_each_program_prints_what_its_page_shows(self):
        self.assert_print_what_they_show(self.write_programs(with_torch=False))

    @unittest.skipUnless(importlib.util.find_spec('mypy'), 'needs mypy')
    def test_the_programs_pass_mypy_and_the_stubs_match_the_extension(self):
        names = [name for name, _, _ in self.write_programs(with_torch=False)]
        (self.folder / 'wrong.py').write_text('import parcelport\n'
                                              'parcelport.Port().declare("a").send(0, "text")\n')
        output = run(sys.executable, '-m', 'mypy', '--strict', '--no-error-summary', *names,
                     'wrong.py', cwd=self.folder, passes=False)
        self.assertRegex(output, r'\Awrong.py:2: error: .*"str".*\n\Z')
        (self.folder / 'allowed').write_text('.*__buffer__\n.*__class_getitem__\n')
        run(sys.executable, '-m', 'mypy.stubtest', '--allowlist=allowed',
            '--ignore-unused-allowlist', 'parcelport._core', cwd=self.folder)

    def test_the_page_names_all_that_is_public(self):
        import parcelport
        words = set(re.findall(r'\w+', page('python.md').text))
        kinds = [getattr(parcelport, name) for name in parcelport.__all__]
        public = {name for kind in kinds if not issubclass(kind, Exception)
                  for name in dir(kind) if not name.startswith('_')}
        self.assertEqual({*parcelport.__all__, *public} - words, set())


class Torch(Manual):
    def test_each_program_prints_what_its_page_shows(self):
        self.assert_print_what_they_show(self.write_programs(with_torch=True))
