"""--verify passes what is right, and fails what a faulty library has spoilt."""

import os

from ppperf import COLLECTIVES, FAULTY, PPPERF, PpperfTest, every_test
from programs import PROVIDERS, pprun

LAYOUTS = ['-t am_bw -s 16,5000,300K -i 300K -D iov,contig', '-t ucp_am_bw -s 70000 -H 100 -U',
           '-t am_lat -s 100:3 -r recv_data', '-t alltoall -s 10,20 -i 32',
           '-t am_bw -s 70000 -D bcopy']


def with_data(*sizes):
    return [line for line in every_test(*sizes) if 'barrier' not in line] + LAYOUTS


class Verify(PpperfTest):
    def test_sound_library_passes(self):
        lines = [*with_data(8, 100_000), '-t am_bw -s 100K -T 2 -E sleep', '-t put_bw -T 2 -z',
                 '-t allreduce --offsets 3,5', '-t am_bw -s 0', '-t am_bw -s 100K -A thread']
        for command in (*([*pprun(2, provider), PPPERF] for provider in PROVIDERS), [PPPERF, '-l']):
            rows = self.results(lines, *command, '--verify', '-n', '15')
            self.assertTrue(all(row['verified'] for row in rows))
        self.results([f'-t {test} -s {size}' for test in COLLECTIVES for size in (8, 50_000)],
                     *pprun(4), PPPERF, '-V', '-n', '70')

    def check_all_fail(self, lines, rank, *command):
        result, rows = self.attempt(lines, *command, '--verify', '-n', '12',
                                    env=os.environ | {'FAULTY_RANK': str(rank)})
        self.assertEqual(result.returncode, 1)
        for number, (line, row) in enumerate(zip(lines, rows), 1):
            self.assertIn('--verify: ', row.get('error', ''), line)
            self.assertIn(f'batch:{number}: {row["error"]}\n', result.stderr)
        return [row['error'] for row in rows]

    def test_one_spoilt_operation_fails_each_test(self):
        errors = self.check_all_fail(with_data(8, 100_000), 0, *pprun(2), FAULTY)
        self.assertRegex(errors[1], r'^on rank 1: --verify: byte 50000 of message 6 is 0x.., not')
        self.check_all_fail([f'-t {test}' for test in ('am_lat', 'add_lat', 'allreduce')], 1,
                            *pprun(2), FAULTY)
        self.check_all_fail([line for line in with_data(8) if 'broadcast' not in line], 0,
                            FAULTY, '-l')

    def test_failed_check_ends_a_run_that_would_go_on_for_ever(self):
        tests = 'am_bw', 'put_bw', 'broadcast', 'allreduce', 'alltoall'
        self.check_all_fail([f'-t {test} -n 1000G -w 0 -E sleep' for test in tests], 0,
                            *pprun(2), FAULTY)

    def test_without_it_nobody_looks(self):
        rows = self.results(['-t am_bw', '-t put_bw'], FAULTY, '-l', '-n', '12',
                            env=os.environ | {'FAULTY_RANK': '0'})
        self.assertFalse(any(row['verified'] for row in rows))
