"""What the tests of ppperf share. How fast it finds the library is the benchmarks' business."""

import json

from programs import BIN, BUILD, ProgramTest, run

PPPERF = BIN / 'ppperf'
FAULTY = BUILD / 'tests/programs/ppperf_faulty'
WATCHED = BUILD / 'tests/programs/ppperf_watched'
COLUMNS = ['iterations', '50.0_percentile_lat', 'avg_lat', 'overall_lat',
           'avg_bw', 'overall_bw', 'avg_mr', 'overall_mr']

ATOMICS = ['add_lat', 'add_mr', 'fadd', 'swap', 'cswap']
COLLECTIVES = ['broadcast', 'allgather', 'allreduce', 'alltoall', 'group_broadcast', 'group_reduce',
               'group_allreduce', 'group_reduce_scatter', 'group_allgather', 'group_alltoall']
BARRIERS = ['barrier', 'group_barrier']
PING_PONGS = ['am_lat', 'call_lat', 'signal_lat', 'put_lat', 'add_lat']
ANY_SIZE = ['am_lat', 'am_bw', 'call_lat', 'signal_lat', 'put_lat', 'put_bw', 'get', 'get_bw',
            *COLLECTIVES]
TESTS = [*ANY_SIZE, *ATOMICS, *BARRIERS]


def every_test(*sizes):
    """The options for each test, at each of these sizes if it has a choice."""
    return [*(f'-t {test} -s {size}' for test in ANY_SIZE for size in sizes),
            *(f'-t {test}' for test in [*ATOMICS, *BARRIERS])]


class PpperfTest(ProgramTest):
    def write(self, name, text):
        path = self.folder / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def batch_of(self, lines):
        """One process runs many tests in less time than it takes to start as many."""
        return '-b', self.write('batch', ''.join(f'{n} {line}\n' for n, line in enumerate(lines)))

    def attempt(self, lines, *command, **options):
        """Returns the process, and what it printed as JSON for each line."""
        result = run(*command, '--json', *self.batch_of(lines), **options)
        rows = sorted(map(json.loads, result.stdout.splitlines()), key=lambda r: int(r['names'][0]))
        self.assertEqual(len(rows), len(lines), result.stderr)
        return result, rows

    def results(self, lines, *command, **options):
        result, rows = self.attempt(lines, *command, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ''))
        return rows
