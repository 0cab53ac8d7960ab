"""Each of ppperf's options changes something, gives a note, or is refused."""

import itertools
import os
import re
import subprocess

from ppperf import PPPERF, WATCHED, PpperfTest
from programs import pprun, run


class Effects(PpperfTest):
    def calls_for(self, *lines):
        """For each line, the calls that it made of the library."""
        result, rows = self.attempt(lines, WATCHED, '-l', '-t', 'am_bw', '-n', '1')
        self.assertEqual(result.returncode, 0, result.stderr)
        return [calls.splitlines() for calls in result.stderr.split('open ')[1:]]

    def check(self, cases, pattern):
        for (line, expected), calls in zip(cases.items(), self.calls_for(*cases), strict=True):
            with self.subTest(line):
                self.assertEqual('; '.join(call for call in calls if re.match(pattern, call)),
                                 expected)

    def test_layout(self):
        self.check({
            '-s 4072': 'send 4072@0; handle 4072',
            '-s 4073': 'post 0 4073@0; handle 0 4073@0',
            '-s 16,48': 'post 0 16@0 48@16; handle 0 16@0 48@16',
            '-s 8:3 -i 100': 'post 0 8@0 8@100 8@200; handle 0 8@0 8@100 8@200',
            '-s 16,48 -i 100 -D iov': 'post 0 16@0 48@100; handle 0 16@0 48@16',
            '-s 16,48 -i 100 -D contig,iov': 'post 0 16@0 48@16; handle 0 16@0 48@100',
            '-s 16,48 -D contig': 'send 64@0; handle 64',
            '-s 5000,5000 -D bcopy': 'send 10000@0; handle 10000',
            '-s 5000 -D short': 'send 5000@0; handle 5000',
            '-s 8 -D zcopy': 'post 0 8@0; handle 0 8@0',
            '-s 24,8 -D shortiov -H 16': 'post 16 8@16 8@24; handle 16 8@16 8@24',
            '-t ucp_am_bw -s 5000 -H 16': 'post 16 5000@16; handle 16 5000@16',
            '-t ucp_am_bw -s 8 -H 16': 'send 24@0; handle 24',
            '-s 5000 --offsets 1,4095': 'post 0 5000@1; handle 0 5000@4095',
        }, 'send|post|handle')

    def test_receiving_without_a_placer(self):
        modes = '-r recv', '-r recv_data', '-U', '-y'
        lines = [f'-s 5000 --offsets 0,77 {mode}' for mode in modes]
        self.assertEqual(['handle 0 5000@77' in calls for calls in self.calls_for(*lines)],
                         [True, False, False, False])

    def test_reading(self):
        self.check({'-s 64K': 'read 0 pages', '-s 64K --read': 'read 16 pages'}, 'read')

    def test_memory(self):
        self.check({'-m host': '', '-m alloc': 'alloc; alloc', '-m host,alloc': 'alloc',
                    '-z': 'alloc; alloc'}, 'alloc')

    def test_settings(self):
        self.check({
            '-n 1': '', '-M serialized': 'threads=single ', '-M multi': 'threads=multi ',
            '-t fadd -T 2': 'lanes=2 ', '-t fadd -A thread_mutex': 'progress_threads=1 ',
            '-B': 'host_odp=on ', '-d lo': 'devices=lo ', '-q': 'log=error ',
        }, r'\w+=')

    def test_waiting(self):
        self.assertEqual(['wait' in calls for calls in self.calls_for('-E poll', '-E sleep')],
                         [False, True])

    def test_iterations_and_what_is_in_flight(self):
        cases = {'get -n 40': (44, 1), 'get -n 9 -w 0 -O 3': (9, 3), 'get_bw -n 40 -w 2': (42, 32),
                 'get_bw -n 40 -O 5': (44, 5), 'get_bw -n 40 -W 7': (44, 7)}
        for expected, calls in zip(cases.values(), self.calls_for(*(f'-t {c}' for c in cases))):
            in_flight = itertools.accumulate((call == 'get') - (call == 'done') for call in calls)
            self.assertEqual((calls.count('get'), max(in_flight)), expected)

    def test_cpus(self):
        cpu = max(os.sched_getaffinity(0))
        with subprocess.Popen([PPPERF, '-p', '0', '-c', f'{cpu},{cpu}-{cpu}'],
                              stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                self.assertEqual(os.sched_getaffinity(server.pid), {cpu})
            finally:
                server.kill()


class Objections(PpperfTest):
    def test_option_without_effect_gives_a_note_once_unless_quiet(self):
        notes = {
            '-t am_lat -W 64': '-W has no effect on am_lat',
            '-t am_lat -O 2': '-O has no effect on am_lat',
            '-t am_bw -O 2': '-O has no effect on parcels without chunks',
            '-t am_bw -U': '-U and -y have no effect on parcels without chunks',
            '-t am_bw -i 64': '-i has no effect on a message that is sent in one piece',
            '-t get -s 8,8': 'get sends the pieces of -s as one',
            **{f'-t get -{option}': f'-{option[0]} has no effect on get'
               for option in ('H 8', 'i 8', 'D zcopy', 'r recv', 'U')},
            '-t put_lat -E sleep': '-E sleep has no effect on put_lat',
            '-t barrier -E poll': '-E poll has no effect on barrier',
            **{f'-t {test} --read': f'--read has no effect on {test}'
               for test in ('put_bw', 'call_lat', 'signal_lat')},
            '-t barrier -V': '--verify has no effect on barrier',
            **{f'-t am_lat -{letter}': f'-{letter} changes nothing' for letter in 'CIe'},
        }
        command = [PPPERF, '-l', '-n', '1', '-N', '-p', '1']
        result, _ = self.attempt(2 * list(notes), *command)
        expected = ['-p and -6 have no effect', '-N has no effect', *notes.values()]
        for line, words in zip(result.stderr.splitlines(), expected, strict=True):
            self.assertIn(f'ppperf: note: {words}', line)
        self.results(list(notes), *command, '-q')

    def test_choices_made_for_ucx_give_a_note_unless_they_are_made_again(self):
        command = [PPPERF, '-l', '-n', '1', '-t', 'get']
        environment = os.environ | {'UCX_TLS': 'tcp', 'UCX_NET_DEVICES': 'lo'}
        self.assertEqual(run(*command, env=environment).stderr.splitlines(), [
            'ppperf: note: UCX_TLS has no effect; use -x or PP_PROVIDER',
            'ppperf: note: UCX_NET_DEVICES has no effect; use -d or PP_DEVICES'])
        self.output_of(*command, '-x', 'self', env=environment | {'PP_DEVICES': 'lo'})

    def test_bad_options_of_a_test(self):
        reasons = {
            '-n 1': 'choose a test with -t',
            '-t put_nowhere': "there is no test 'put_nowhere'",
            '-t': '-t needs a value',
            '-j': 'there is no option -j',
            '--fast': 'there is no option --fast',
            '--verify=yes': '--verify takes no value',
            '-t am_bw stray': "'stray' is neither an option",
            '-t am_bw -- -n': "'-n' is neither an option",
            '-f': '-f belongs on the command line',
            '-n 0': '-n must be at least 1',
            '-n -5': "-n takes a whole number, not '-5'",
            '-n 1e6': "-n takes a whole number, not '1e6'",
            '-w 99999999999999999999': 'too large',
            '-T 257': 'the most is 256',
            **{f'-s {size}': '-s takes a size'
               for size in ('8x', '1.5K', '8,', ',8', '8:', '8:2,8')},
            '-s 17179869184G': 'too large',
            '-s 8:0': 'from 1 to 1024 pieces',
            '-s 8:1025': 'from 1 to 1024 pieces',
            '-s ' + ','.join(1025 * '1'): 'at most 1024 pieces',
            '-t am_bw -s 8,65 -i 64': 'a piece of 65 bytes does not fit',
            '-t am_bw -H 9': '-H cannot be over 8',
            '-t fadd -s 4': 'for fadd, -s must be 8',
            '-t swap --offsets 0,4': 'must be a multiple of 8',
            '-t put_lat -s 0': 'for put_lat, -s must be at least 1',
            '-t barrier -s 8': 'for barrier, -s must be 0',
            '-t allreduce -s 12': 'for allreduce, -s must be a multiple of 8',
            '-m host,cuda': 'parcelport moves only host memory',
            '-M many': "-M takes single, serialized or multi, not 'many'",
            '-D iov,iov,iov': '-D takes',
            '-E nap': '-E takes poll or sleep',
            '-r peek': '-r takes recv or recv_data',
            '-A signal': 'installs no signal handler',
            **{f'-R {rank}': 'from 0 to 100' for rank in ('101', '-1', 'nan', '99,9')},
            '-d lo=trace': '-d takes a name',
            '--offsets 4096,0': 'below 4096',
            '--sweep 8:4': 'the smaller first',
            '-t am_bw --sweep 1:4 -s 8': 'in place of FROM:TO',
            '-t fadd --sweep 16:64': 'for fadd, -s must be 8',
            '-o': '-o is not supported: the target',
            '-S': '-S is not supported: there is no synchronous send',
            '-a cuda:0': '-a is not supported',
        }
        result, rows = self.attempt(list(reasons), PPPERF, '-l')
        self.assertEqual(result.returncode, 2)
        for (line, reason), row in zip(reasons.items(), rows):
            self.assertIn(reason, row['error'], line)

    def test_bad_command_lines(self):
        for words, reason in (
            (['-j'], 'there is no option -j; see ppperf --help'),
            (['-l', '-o'], '-o is not supported'),
            (['-l', 'localhost'], '-l takes no host'),
            (['localhost', 'localhost'], 'there can be one host'),
            (['-p', '65536'], 'the most is 65535'),
            (['localhost', '-p', '0'], "a client needs the server's port"),
            (['-l', '-v', '--json'], 'not both'),
            (['-l', '-c', '0,'], '-c takes CPUs'),
            (['-l', '-c', '0,1023'], 'cannot run on CPU'),
            (['-l', '-d', 'lo trace'], '-d takes a name'),
            (33 * ['-b', 'file'], 'at most 32 times'),
        ):
            with self.subTest(words):
                self.assert_fails(2, reason, PPPERF, *words)

    def test_every_letter_of_ucx_perftest_is_in_the_help(self):
        text = self.output_of(PPPERF, '--help')
        for letter, colon in re.findall(
                '(.)(:?)', 't:n:s:W:O:w:D:i:H:oSCIqM:r:E:T:d:x:A:BUem:R:lp:b:6Nfvc:h'):
            self.assertRegex(text, f'\n  -{letter} ' + ('[A-Z]' if colon else ' '))

    def test_job_of_another_size_is_refused(self):
        for ranks in 1, 3:
            self.assert_fails(2, f'needs 2 ranks, not {ranks}',
                              *pprun(ranks), PPPERF, '-t', 'am_lat')
        self.assert_fails(2, '-x self needs -l', *pprun(2), PPPERF, '-t', 'am_lat', '-x', 'self')

    def test_ranks_with_different_tests_do_not_wait_for_each_other(self):
        result = run(*pprun(1), PPPERF, '-t', 'am_lat', '-n', '5', ':',
                     '-n', '1', PPPERF, '-t', 'am_lat', '-n', '6')
        self.assertEqual((result.returncode, result.stdout), (1, ''))
        self.assertIn('the ranks differ in their tests', result.stderr)

    def test_rank_does_not_wait_for_one_that_refused_its_test(self):
        good, bad = ([PPPERF, '-t', 'fadd', '-n', '5', '-s', size] for size in '84')
        for first, second in (good, bad), (bad, good):
            result = run(*pprun(1), *first, ':', '-n', '1', *second)
            self.assertIn(result.returncode, (1, 2))
            self.assertRegex(result.stderr, '-s must be 8|the ranks differ in their tests')
