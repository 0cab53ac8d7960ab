"""ppperf's output and options. How fast it finds the library is the benchmarks' business."""

import csv
import re
import subprocess
import time

from programs import BIN, PROVIDERS, ProgramTest, pprun, run

PPPERF = BIN / 'ppperf'
COLUMNS = ['iterations', '50.0_percentile_lat', 'avg_lat', 'overall_lat',
           'avg_bw', 'overall_bw', 'avg_mr', 'overall_mr']

# For each test: the messages that an iteration counts as, and sizes to try.
SIZES = [8, 300_000]
TESTS = {
    **dict.fromkeys(['am_lat', 'call_lat', 'signal_lat', 'put_lat'], (2, SIZES)),
    **dict.fromkeys(['am_bw', 'put_bw', 'get', 'get_bw'], (1, SIZES)),
    **dict.fromkeys(['broadcast', 'allgather', 'allreduce'], (1, SIZES)),
    'fadd': (1, [8]),
    'barrier': (1, [0]),
}


class Output(ProgramTest):
    def final_line(self, *options, provider='shm', ranks=2):
        output = self.output_of(*pprun(ranks, provider), PPPERF, '-f', '-v', *options)
        heading, line = csv.reader(output.splitlines())
        self.assertEqual(heading, COLUMNS)
        return dict(zip(COLUMNS, map(float, line), strict=True))

    def test_columns_agree_with_each_other_and_with_the_clock(self):
        for provider in PROVIDERS:
            for test, (trips, sizes) in TESTS.items():
                # A job takes ten times as long to start on tcp.
                for size in sizes[-1:] if provider == 'tcp' else sizes:
                    self.check_run(f'-t {test}', size, trips, provider=provider)

    def test_memory_from_pp_alloc_and_thread_modes(self):
        for test in 'signal_lat', 'put_lat', 'get_bw', 'fadd', 'am_lat':
            self.check_run(f'-t {test} -m alloc', 8, TESTS[test][0])
        for mode in 'single', 'serialized', 'multi':
            self.check_run(f'-t am_bw -m host -M {mode}', 8, 1)

    def test_collectives_take_any_number_of_ranks(self):
        for ranks in 1, 3:
            for test in 'broadcast', 'allgather', 'allreduce':
                self.check_run(f'-t {test}', 40_000, 1, ranks=ranks)
        self.assertIn('barrier, 0 bytes, 3 ranks, on shm',
                      self.output_of(*pprun(3), PPPERF, '-t', 'barrier', '-n', '5'))

    def check_run(self, options, size, trips, **job):
        with self.subTest(options, size=size, **job):
            start = time.monotonic()
            line = self.final_line(*options.split(), '-s', str(size), '-n', '50', **job)
            self.check_line(line, size, trips, time.monotonic() - start)

    def check_line(self, line, size, trips, seconds):
        rate, latency = line['overall_mr'], line['overall_lat']
        self.assertEqual(line['iterations'], 50)
        self.assertLess(50 * trips * latency / 1e6, seconds)
        self.assertAlmostEqual(latency, 1e6 / rate, delta=0.001 + latency / rate)
        self.assertAlmostEqual(line['overall_bw'], rate * size / 2**20, delta=0.01 + size / 2**20)
        self.assertEqual((line['avg_lat'], line['avg_mr']), (latency, rate))
        self.assertTrue(0 < line['50.0_percentile_lat'] <= 2.01 * latency)

    def test_median_of_one_iteration_is_its_time(self):
        line = self.final_line('-t', 'am_lat', '-n', '1', '-s', '1M')
        self.assertAlmostEqual(line['50.0_percentile_lat'] / line['overall_lat'], 1, delta=0.003)

    def test_windows_warm_up_and_sizes_at_their_edges(self):
        for options in ('-s 0', '-s 4072 -W 1', '-s 4073 -W 64 -w 0', '-s 300K -O 1 -w 7',
                        '-s 64K --read --offsets 1,4095', '-s 1M -m alloc --offsets 16,0',
                        '-W 1000', '-s 64k -O 1000 -W 33'):
            with self.subTest(options):
                line = self.final_line('-t', 'am_bw', '-n', '100', *options.split())
                self.assertEqual(line['iterations'], 100)
        for options in ('put_bw -s 0', 'put_bw -W 7 -O 3 -w 0', 'get_bw -s 300K -O 1',
                        'get_bw -O 1000 -W 33', 'signal_lat -s 0', 'call_lat -s 0',
                        'put_lat -s 1 -w 300'):
            with self.subTest(options):
                self.assertEqual(self.final_line('-n', '100', '-t', *options.split())['iterations'],
                                 100)

    def test_table_names_the_test_and_ends_with_a_final_line(self):
        lines = self.output_of(*pprun(2), PPPERF, '-t', 'am_lat', '-n', '20').splitlines()
        self.assertRegex(lines[1], r'parcelport \d+\.\d+\.\d+: am_lat, 8 bytes, on shm')
        self.assertEqual([cell.strip() for cell in lines[5].split('|')[1:-1]],
                         ['Stage', '# iterations', '50.0%ile', *['average', 'overall'] * 3])
        self.assertRegex(lines[-1], r'^Final: +20( +[0-9.]+){7}$')

    def test_long_run_prints_a_line_each_second(self):
        command = [*pprun(2), '--timeout', '120s', PPPERF, '-t', 'am_bw', '-n', '1000G', '-v']
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL, text=True) as job:
            try:
                line = next(csv.DictReader(job.stdout))
            finally:
                job.terminate()
        self.assertGreater(float(line['iterations']) / float(line['overall_mr']), 0.99)


class Usage(ProgramTest):
    def test_help_lists_the_tests(self):
        for option in '-h', '--help':
            text = self.output_of(PPPERF, option)
            self.assertRegex(text, '^usage:')
            self.assertCountEqual(re.findall(r'^  (\w+) ', text, re.MULTILINE), TESTS)

    def test_bad_options_are_refused_with_the_reason(self):
        for options, reason in {
            '': 'choose a test with -t',
            '-t put_nowhere': "there is no test 'put_nowhere'",
            '-t': '-t needs a value',
            '-t am_bw -j': 'there is no option -j',
            '-t am_bw --fast': 'there is no option --fast',
            '-t am_bw stray': "unexpected argument 'stray'",
            '-t am_bw -n 0': '-n must be at least 1',
            '-t am_bw -O 0': '-O must be at least 1',
            '-t am_bw -n -5': "-n takes a whole number, not '-5'",
            '-t am_bw -s 8x': "-s takes a whole number, not '8x'",
            '-t am_bw -s 1.5K': "-s takes a whole number, not '1.5K'",
            '-t am_bw -w 99999999999999999999': 'too large',
            '-t am_bw -s 17179869184G': 'too large',
            '-t am_lat -W 64': 'am_lat has one operation in flight',
            '-t get -O 2': 'get has one operation in flight',
            '-t fadd -s 4': 'for fadd, -s must be 8',
            '-t put_lat -s 0': 'for put_lat, -s must be at least 1',
            '-t barrier -s 8': 'for barrier, -s must be 0',
            '-t allreduce -s 12': 'for allreduce, -s must be a multiple of 8',
            '-t get -m cuda': "-m takes host or alloc, not 'cuda'",
            '-t get -M many': "-M takes single, serialized or multi, not 'many'",
        }.items():
            with self.subTest(options):
                self.assert_fails(2, reason, PPPERF, *options.split())

    def test_job_of_another_size_is_refused(self):
        self.assert_fails(2, 'needs 2 ranks, not 1', PPPERF, '-t', 'am_lat')
        self.assert_fails(2, 'needs 2 ranks, not 3', *pprun(3), PPPERF, '-t', 'am_lat')

    def test_error_from_the_library_ends_the_job(self):
        result = run(*pprun(2), '-x', 'PP_MAX_PARCEL_SIZE=1K', PPPERF, '-t', 'am_bw', '-s', '2K')
        self.assertEqual(result.returncode, 1)
        self.assertIn('max_parcel_size', result.stderr)
