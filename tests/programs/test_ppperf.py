"""ppperf's tests, and the figures that it prints for them."""

import csv
import re
import subprocess
import time

from ppperf import COLLECTIVES, COLUMNS, PING_PONGS, PPPERF, TESTS, PpperfTest, every_test
from programs import PROVIDERS, pprun, run

# As ucx_perftest 1.13 prints it.
HEADING = [
    '+--------------+--------------+------------------------------+---------------------+'
    '-----------------------+',
    '|              |              |        latency (usec)        |   bandwidth (MB/s)  |'
    '  message rate (msg/s) |',
    '+--------------+--------------+----------+---------+---------+----------+----------+'
    '-----------+-----------+',
    '|    Stage     | # iterations | 50.0%ile | average | overall |  average |  overall |'
    '  average  |  overall  |',
]


class Figures(PpperfTest):
    def check(self, lines, *command):
        start = time.monotonic()
        rows = self.results(lines, *command, '-n', '20')
        timed = 0
        for line, row in zip(lines, rows):
            with self.subTest(line):
                rate, latency = row['overall_mr'], row['overall_lat']
                self.assertEqual((row['test'], row['iterations']), (line.split()[1], 20))
                self.assertAlmostEqual(latency * rate / 1e6, 1, places=5)
                self.assertAlmostEqual(row['overall_bw'], rate * row['size'] / 2**20,
                                       delta=row['overall_bw'] / 1e5)
                self.assertEqual((row['avg_lat'], row['avg_mr']), (latency, rate))
                self.assertTrue(0 < row['percentile_lat'] <= 2.01 * latency)
                timed += 20 * latency * (2 if row['test'] in PING_PONGS else 1)
        self.assertLess(timed / 1e6, time.monotonic() - start)
        return rows

    def test_columns_agree_with_each_other_and_with_the_clock(self):
        for provider in PROVIDERS:
            rows = self.check(every_test(8, 300_000), *pprun(2, provider), PPPERF)
            self.assertEqual({(row['provider'], row['ranks']) for row in rows}, {(provider, 2)})

    def test_loopback_is_one_rank_unless_a_provider_is_named(self):
        rows = self.check([*every_test(8, 300_000), '-t am_bw -x self -d memory0 -W 7'], PPPERF,
                          '-l')
        self.assertEqual({(row['provider'], row['ranks']) for row in rows}, {('self', 1)})
        rows = self.check(['-t am_lat -x posix -d memory', '-t get_bw -x tcp -d lo'], PPPERF, '-l')
        self.assertEqual([(row['provider'], row['ranks']) for row in rows],
                         [('shm', 2), ('tcp', 2)])

    def test_collectives_take_any_number_of_ranks(self):
        lines = [f'-t {test} -s 40000' for test in COLLECTIVES] + ['-t barrier']
        for ranks in 1, 3:
            rows = self.check(lines, *pprun(ranks), PPPERF)
            self.assertEqual({row['ranks'] for row in rows}, {ranks})

    def test_options_at_their_edges(self):
        self.check([*(f'-t am_bw {options}' for options in (
            '-s 0', '-s 4072 -W 1', '-s 4073 -W 64 -w 0', '-s 300K -O 1 -w 7', '-W 1000', '-O 0',
            '-s 64k -O 1000 -W 3', '-s 0 -D zcopy', '-s 1:1024',
            '-s 1M -m alloc --offsets 16,4095')),
            '-t put_bw -s 0', '-t put_bw -W 7 -O 3 -w 0', '-t get_bw -s 300K -O 1 --read',
            '-t get -O 8', '-t cswap -O 8', '-t signal_lat -s 0', '-t call_lat -s 0',
            '-t put_lat -s 1 -w 260 -z --read', '-t add_lat -z', '-t alltoall -s 0',
            '-t allgather --read', '-t am_lat -O 1 -W 1 -E sleep',
            '-t signal_lat -E sleep -A thread', '-t put_bw -E sleep -M multi'], *pprun(2), PPPERF)

    def test_rate_of_threads_is_their_total(self):
        lines = [f'-t {test} -T 3 -E sleep' for test in ('am_lat', 'am_bw', 'fadd', 'allreduce')]
        for row in self.results(lines, *pprun(2), PPPERF, '-n', '20'):
            self.assertEqual((row['threads'], row['iterations']), (3, 20))
            self.assertTrue(0 < row['overall_mr'] * row['overall_lat'] / 1e6 <= 3.001, row)

    def test_percentiles_of_two_iterations_are_their_times(self):
        lines = [f'-t am_lat -s 1M -w 0 -n {count} -R {rank}'
                 for count, rank in ((1, 50), (1, 0), (2, 0), (2, 50), (2, 50.1), (2, 100))]
        ratios = [row['percentile_lat'] / row['overall_lat']
                  for row in self.results(lines, *pprun(2), PPPERF)]
        self.assertTrue(all(ratio < 1.003 for ratio in ratios[:4]), ratios)
        self.assertTrue(all(ratio > 0.997 for ratio in ratios[:2] + ratios[4:]), ratios)

    def test_other_names(self):
        names = dict(re.findall(r'^  (\w+) +(\w+)$', self.output_of(PPPERF, '-h'), re.MULTILINE))
        result, rows = self.attempt([f'-t {name}' for name in names], PPPERF, '-l', '-n', '1')
        self.assertEqual([row['test'] for row in rows], list(names.values()))
        self.assertEqual((names['ucp_add'], names['tag_bw'], names['stream_lat']),
                         ('add_mr', 'am_bw', 'am_lat'))
        noted = re.findall(r'note: parcelport has no .*, so (\w+) runs', result.stderr)
        self.assertCountEqual(noted, [name for name in names if not name.startswith('ucp_')])

    def test_help_lists_the_tests(self):
        text = self.output_of(PPPERF, '--help')
        self.assertCountEqual(re.findall(r'^  (\w+) +[A-Z]', text, re.MULTILINE), TESTS)
        self.assertRegex(self.output_of(PPPERF, '--version'), r'^ppperf \d+\.\d+\.\d+\n$')


class Formats(PpperfTest):
    def lines_of(self, options):
        return self.output_of(PPPERF, '-l', *options.split()).splitlines()

    def test_table_describes_the_test_and_has_the_heading_of_ucx_perftest(self):
        output = self.output_of(*pprun(2), PPPERF, '-t', 'am_lat', '-n', '20')
        # A run that takes a second has a line of progress too.
        lines = [line for line in output.splitlines() if not line.startswith('[thread ')]
        self.assertRegex(lines[1], r'API: +parcelport \d+\.\d+\.\d+, on shm ')
        self.assertRegex(lines[6], r'Message size: 8 ')
        self.assertEqual(lines[-6:-1], [*HEADING, HEADING[2]])
        self.assertEqual({len(line) for line in lines[:-1]}, {len(HEADING[0])})
        self.assertRegex(lines[-1], r'^Final: {20}20( +[0-9.]+){7}$')

    def test_final_only_with_separators_and_another_percentile(self):
        lines = self.lines_of('-t am_bw -n 12345 -f -N -R 99.9')
        self.assertIn('overhead (usec)', lines[-5])
        self.assertIn('|     Test     | # iterations | 99.9%ile |', lines[-3])
        self.assertRegex(lines[-1], r'^ {22}12,345( +\d+\.\d+){5}( +\d{1,3}(,\d{3})*){2}$')

    def test_csv(self):
        heading, line = self.lines_of('-t am_lat -n 20 -v')
        self.assertEqual(heading.split(','), COLUMNS)
        self.assertRegex(line, r'^20(,\d+\.\d{3}){3}(,\d+\.\d\d){2}(,\d+){2}$')

    def test_long_run_prints_a_line_each_second(self):
        command = [*pprun(2), '--timeout', '120s', PPPERF, '-t', 'am_bw', '-n', '1000G', '-v']
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL, text=True) as job:
            try:
                line = next(csv.DictReader(job.stdout))
            finally:
                job.terminate()
        self.assertGreater(float(line['iterations']) / float(line['overall_mr']), 0.99)

    def test_sweep_doubles_and_leaves_out_what_the_test_cannot_take(self):
        for options, sizes in {
            '-t am_bw --sweep 0:5': [0, 1, 2, 4, 5],
            '-t am_bw --sweep=3K:12K': [3072, 6144, 12288],
            '-t am_lat --sweep -s 4': [1, 2, 4],
            '-t allreduce --sweep 1:32': [8, 16, 32],
            '-t get --sweep': [2**n for n in range(23)],
        }.items():
            with self.subTest(options):
                rows = list(csv.DictReader(self.lines_of(f'{options} -n 1 -v')))
                self.assertEqual(list(rows[0]), ['size', *COLUMNS])
                self.assertEqual([int(row['size']) for row in rows], sizes)
        self.assertEqual(self.lines_of('-t fadd --sweep -f -w 0')[-1].split()[:2], ['8', '100000'])

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open('/dev/full', 'w') as full:
            result = run(PPPERF, '-l', '-t', 'am_lat', '-n', '1', stdout=full)
        self.assertEqual((result.returncode, result.stderr),
                         (1, 'ppperf: cannot write to standard output\n'))
