"""ppperf's output and options. How fast it finds the library is the benchmarks' business."""

import csv
import subprocess
import time

from programs import BIN, PROVIDERS, ProgramTest, pprun, run

PPPERF = BIN / 'ppperf'
COLUMNS = ['iterations', '50.0_percentile_lat', 'avg_lat', 'overall_lat',
           'avg_bw', 'overall_bw', 'avg_mr', 'overall_mr']


class Output(ProgramTest):
    def final_line(self, *options, provider='shm'):
        output = self.output_of(*pprun(2, provider), PPPERF, '-f', '-v', *options)
        heading, line = csv.reader(output.splitlines())
        self.assertEqual(heading, COLUMNS)
        return dict(zip(COLUMNS, map(float, line), strict=True))

    def test_columns_agree_with_each_other_and_with_the_clock(self):
        for provider in PROVIDERS:
            for test, trips in ('am_lat', 2), ('am_bw', 1):
                for size in 8, 1 << 20:
                    with self.subTest(provider=provider, test=test, size=size):
                        start = time.monotonic()
                        line = self.final_line('-t', test, '-s', str(size), '-n', '50',
                                               provider=provider)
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
                        '-W 1000', '-s 64k -O 1000 -W 33'):
            with self.subTest(options):
                line = self.final_line('-t', 'am_bw', '-n', '100', *options.split())
                self.assertEqual(line['iterations'], 100)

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
            self.assertRegex(self.output_of(PPPERF, option), r'(?s)^usage:.*am_lat.*am_bw')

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
            '-t am_lat -W 64': 'am_lat has one parcel in flight',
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
