"""The manual's C code is real: a block is a file that is built and run, or is copied from one.

A file of its own opens with a comment that names it. A `console` block after it has the command
that runs it, and all that this prints.
"""

import os
import re
import tempfile
import unittest
from pathlib import Path

from manual import BUILD, PAGES, SOURCE, code_of, output_of

LANGUAGES = ('c', 'cpp')


def name_of(block):
    found = block.language == 'c' and re.match(r'/\* (\w+\.[ch])\b', block.text)
    return found[1] if found else None


def build(program):
    output_of(os.environ.get('CC', 'cc'), '-std=c11', '-Wall', '-Wextra', '-Wpedantic', '-Werror',
              program, '-o', program.with_suffix(''), f'-I{SOURCE}/include', f'-L{BUILD}/lib',
              f'-Wl,-rpath,{BUILD}/lib', '-lparcelport', '-pthread')


class Programs(unittest.TestCase):
    def assert_prints_what_it_shows(self, console, folder):
        self.assertEqual(console.language, 'console')
        command, _, shown = console.text.removeprefix('$ ').partition('\n')
        for provider in 'shm', 'tcp':
            variables = {'PATH': f'{BUILD}/bin:{os.environ["PATH"]}', 'PP_PROVIDER': provider}
            printed = output_of('bash', '-o', 'pipefail', '-c', command, cwd=folder,
                                env=os.environ | variables)
            self.assertEqual(printed, shown, f'on {provider}')

    def test_each_program_builds_and_prints_what_its_page_shows(self):
        count = 0
        for page in PAGES:
            with tempfile.TemporaryDirectory() as folder:
                for index, block in enumerate(page.blocks):
                    if not name_of(block):
                        continue
                    file = Path(folder, name_of(block))
                    file.write_text(block.text, encoding='utf-8')
                    if file.suffix == '.c':
                        with self.subTest(page.name, program=file.name):
                            build(file)
                            self.assert_prints_what_it_shows(page.blocks[index + 1], folder)
                            count += 1
        self.assertGreater(count, 0)

    def test_all_other_code_is_copied_from_an_example_or_a_test(self):
        built = ' '.join(code_of('examples', 'integrations', 'tests').split())
        for page in PAGES:
            for block in page.blocks:
                if block.language in LANGUAGES and not name_of(block):
                    with self.subTest(page.name, code=block.text[:60]):
                        self.assertTrue(' '.join(block.text.split()) in built)
