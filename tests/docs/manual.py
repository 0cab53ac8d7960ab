"""Reads the manual's pages, and the source that they describe."""

import os
import re
import subprocess
from collections import namedtuple
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get('BUILD_DIR', SOURCE / 'build/release'))
FENCE = re.compile(r'^```(\w*)\n(.*?)^```$', re.M | re.S)

Block = namedtuple('Block', 'language text')


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(SOURCE))
        self.text = path.read_text(encoding='utf-8')
        self.blocks = [Block(*found) for found in FENCE.findall(self.text)]
        self.prose = FENCE.sub('', self.text)

    def spans(self):
        return [' '.join(span.split()) for span in re.findall(r'`([^`]+)`', self.prose)]

    def rows(self):
        """Those of all its tables, each as a dict by the columns' headings."""
        for table in re.findall(r'(?:^\|.*\n)+', self.prose, re.M):
            headings, _, *rows = ([cell.strip() for cell in re.split(r'(?<!\\)\|', line)[1:-1]]
                                  for line in table.splitlines())
            yield from (dict(zip(headings, row, strict=True)) for row in rows)


PAGES = [Page(path) for path in sorted([*SOURCE.glob('*.md'), *SOURCE.glob('docs/**/*.md')])]


def page(name):
    """The page with this file name, in whichever folder of docs/ it is."""
    (path,) = SOURCE.glob(f'docs/**/{name}')
    return Page(path)


def files(*folders):
    return [path for folder in folders for path in (SOURCE / folder).rglob('*')
            if path.is_file() and '__pycache__' not in path.parts]


def code_of(*folders):
    return '\n'.join(path.read_text(encoding='utf-8') for path in files(*folders)
                     if path.suffix in ('.c', '.h', '.cpp'))


def output_of(*command, **options):
    """Both streams together. It must succeed."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, encoding='utf-8', timeout=120, **options)
    assert result.returncode == 0, f'{command} exited with {result.returncode}:\n{result.stdout}'
    return result.stdout
