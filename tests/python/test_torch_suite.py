"""torch's own distributed tests: each that runs on Gloo must pass on this backend.

The tests are those of torch.testing._internal.distributed.distributed_test, on four ranks. They
are loaded as for Gloo, so that none is left out merely for naming another backend.
"""

import collections
import contextlib
import multiprocessing
import os
import re
import sys
import tempfile
import types
import unittest
from unittest import mock

from . import torch_ranks  # noqa: F401

os.environ |= {'BACKEND': 'gloo', 'WORLD_SIZE': '4', 'INIT_METHOD': 'file://'}
# torch's tests import expecttest, which conda-forge lacks, but these use only its base class.
sys.modules['expecttest'] = types.SimpleNamespace(  # type: ignore[assignment]
    TestCase=unittest.TestCase, ACCEPT=False)

import torch._dynamo  # noqa: E402, F401
import torch.distributed as dist  # noqa: E402
from torch.testing._internal import common_distributed, common_utils  # noqa: E402

# torch keeps its cases of subgroups for eight ranks, though four will do, and its cases of
# all_to_all for MPI.
_skip_if = common_utils.skip_but_pass_in_sandcastle_if
common_distributed.skip_if_small_worldsize = lambda test: test
common_utils.skip_but_pass_in_sandcastle_if = lambda condition, reason: _skip_if(
    condition and not reason.startswith('Only MPI supports'), reason)

from torch.testing._internal.distributed import distributed_test  # noqa: E402

# A case or two of each kind, for CI.
SHORT_SET = '''test_(
    (all_reduce_(sum|max_complex_unsupported|coalesced_product)|reduce_group_min|broadcast_group
     |sparse_all_reduce_sum|gather|scatter_complex|all_gather_(group|coalesced_with_empty)
     |send_recv_(with_tag|any_source)|batch_isend_irecv_gloo_tags|all_to_all_single_unequal_split
     |monitored_barrier_(wait_all_ranks|gloo_subgroup)|DistributedDataParallelCPU
     |ddp_logging_data_cpu|get_future)$)'''


class Parcelport(str):
    """Some cases choose what to do by comparing the backend's name to Gloo's."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return other in ('parcelport', 'gloo')


def torchs_cases():
    """In a function, so that unittest does not find the class by itself."""
    class Cases(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
        def setUp(self):
            super().setUp()
            distributed_test.INIT_METHOD = os.environ['INIT_METHOD']
            self._start_processes(multiprocessing.get_context('fork').Process)

        def run_test(self, *arguments):
            assert dist.group.WORLD.name() == os.environ['BACKEND']
            super().run_test(*arguments)

        def _check_return_codes(self, *arguments):
            super()._check_return_codes(*arguments)
            # torch looks only at the first rank's.
            self.assertEqual([process.exitcode for process in self.processes], [0] * 4)

    return Cases


@contextlib.contextmanager
def captured_output():
    with tempfile.TemporaryFile('w+') as file, contextlib.ExitStack() as stack:
        for stream in sys.stdout, sys.stderr:
            stream.flush()
            saved = os.dup(stream.fileno())
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, stream.fileno())
            stack.callback(stream.flush)
            os.dup2(file.fileno(), stream.fileno())
        yield file


def outcome_of(cases, name, backend):
    """Returns 'passed', 'left out' or 'failed', and what there is to say about it."""
    result = unittest.TestResult()
    with mock.patch.object(distributed_test, 'BACKEND', backend), \
            mock.patch.dict(os.environ, BACKEND=str(backend)), captured_output() as output:
        unittest.TestSuite([cases(name)]).run(result)
        output.seek(0)
        printed = output.read()[-3000:]
    if result.errors or result.failures:
        return 'failed', (result.errors + result.failures)[0][1] + printed
    return ('left out', result.skipped[0][1]) if result.skipped else ('passed', '')


class TorchsOwn(unittest.TestCase):
    def run_cases(self, pattern):
        cases, counts = torchs_cases(), collections.Counter()
        for name in unittest.defaultTestLoader.getTestCaseNames(cases):
            if not re.match(pattern, name, re.X):
                continue
            gloos, why = outcome_of(cases, name, 'gloo')
            counts[f'{gloos} on Gloo'] += 1
            if gloos != 'passed':
                print(f'{name} is {gloos} on Gloo: {why[-200:]}', flush=True)
            # Gloo fails the cases of all_to_all whose tensors have unequal sizes.
            if gloos != 'left out':
                with self.subTest(name):
                    ours, why = outcome_of(cases, name, Parcelport('parcelport'))
                    counts[f'{ours} on parcelport'] += 1
                    self.assertEqual(ours, 'passed', why)
        print(', '.join(f'{count} {what}' for what, count in sorted(counts.items())))
        return counts['passed on parcelport']

    def test_a_short_set(self):
        self.assertGreaterEqual(self.run_cases(SHORT_SET), 15)

    def test_all(self):
        self.assertGreater(self.run_cases(os.environ.get('TORCH_CASES', 'test_')), 0)
