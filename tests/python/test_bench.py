"""The benchmark runs, and makes each table that the manual has a place for."""

import importlib.util
import os
import re
import sys
import unittest

from docs.manual import page
from lab import require_root

from .ranks import BUILD, SOURCE, run


class Bench(unittest.TestCase):
    @unittest.skipUnless(os.environ.get('TORCH_PYTHON'), 'needs torch')
    @unittest.skipUnless(all(map(importlib.util.find_spec, ('mpi4py', 'zmq'))),
                         'needs mpi4py and pyzmq')
    def test_it_makes_the_manuals_tables(self):
        require_root()
        output = run(sys.executable, '-B', SOURCE / 'bindings/python/bench/python_bench.py',
                     '--quick', '--build', BUILD, '--torch-python', os.environ['TORCH_PYTHON'],
                     timeout=500)
        self.assertCountEqual(
            re.findall(r'^(\w+)\n\n\|.*\n\|.*\n\|.*\d', output, re.M),
            re.findall(r'<!-- (?!end)(\w+) -->', page('python.md').text + page('pytorch.md').text))
