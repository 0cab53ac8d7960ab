"""ppperf's batch files."""

import csv
import json

from ppperf import COLUMNS, PPPERF, PpperfTest
from programs import pprun, run

LOOPBACK = [PPPERF, '-l', '-n', '3']


class Batches(PpperfTest):
    def files(self, **texts):
        return [word for name, text in texts.items() for word in ('-b', self.write(name, text))]

    def summary(self, *command):
        rows = map(json.loads, self.output_of(*command, '--json').splitlines())
        return [(*row['names'], row['test'], row['size'], row['iterations']) for row in rows]

    def test_first_file_is_outermost_and_later_ones_override(self):
        files = self.files(tests='lat -t am_lat -n 5\nbw -t am_bw -s 1\n',
                           sizes='same\nlarge -s 1K -n 7\n')
        self.assertEqual(self.summary(*pprun(2), PPPERF, '-n', '3', '-s', '16', *files), [
            ('lat', 'same', 'am_lat', 16, 5), ('lat', 'large', 'am_lat', 1024, 7),
            ('bw', 'same', 'am_bw', 1, 3), ('bw', 'large', 'am_bw', 1024, 7)])

    def test_thirty_two_files(self):
        files = self.files(**{f'f{n}': f'n{n} -t get -s {n}' for n in range(32)})
        self.assertEqual(self.summary(*LOOPBACK, *files),
                         [(*(f'n{n}' for n in range(32)), 'get', 31, 3)])

    def test_files_as_people_save_them(self):
        plain = '# Sizes\n\n  a -t get -s 1  # One\n#b -t nothing\nc#\t-t get\t-s2'
        for text in (plain, '\ufeff' + plain.replace('\n', '\r\n'), plain.replace('\n', '\r'),
                     plain.replace(' ', '\xa0') + '\n\x1a', plain.encode() + b' # Gr\xf6\xdfe'):
            with self.subTest(text):
                self.assertEqual(self.summary(*LOOPBACK, *self.files(batch=text)),
                                 [('a', 'get', 1, 3), ('c#', 'get', 2, 3)])

    def test_names_in_the_table(self):
        command = [*LOOPBACK, *self.files(tests='lat -t am_lat', sizes='8 -s 8\n1k -s 1K -R 90')]
        lines = self.output_of(*command).splitlines()
        self.assertRegex(lines[5], r'^\+lat/8-{9}\+-{14}\+')
        self.assertRegex(lines[6], '^Final: ')
        self.assertIn('| 90.0%ile |', lines[10])
        self.assertEqual(len(lines[12]), len(lines[0]))
        self.assertRegex(self.output_of(*command, '-f').splitlines()[5], '^     lat/8 {17}3 ')

    def test_names_stay_text_in_csv_and_json(self):
        names = ['a,b', '"q"', 'größe', '100%s\\', '=1+1']
        files = self.files(**{'my,tests': ''.join(f'{name} -t get\n' for name in names)})
        heading, *rows = csv.reader(self.output_of(*LOOPBACK, *files, '-v').splitlines())
        self.assertEqual(heading, ['my,tests', *COLUMNS])
        self.assertEqual([row[0] for row in rows], [*names[:-1], "'=1+1"])
        self.assertEqual([row[0] for row in self.summary(*LOOPBACK, *files)], names)

    def test_sweep_on_one_line_gives_every_row_a_size(self):
        files = self.files(batch='one -t get\nmany -t get --sweep 1:2\n')
        rows = csv.reader(self.output_of(*LOOPBACK, *files, '-v').splitlines())
        self.assertEqual([row[:2] for row in rows],
                         [['batch', 'size'], ['one', '8'], ['many', '1'], ['many', '2']])

    def test_bad_line_is_reported_once_and_the_others_run(self):
        self.files(tests='add -t fadd\r\n\r\nlat -t am_lat\r\n',
                   sizes='8 -s 8\nbad -s lots\n-s 32\n16 -s 16\n')
        result = run(*pprun(2), PPPERF, '-n', '3', '-v', '-b', 'tests', '-b', 'sizes',
                     cwd=self.folder)
        self.assertEqual(result.returncode, 2)
        complaints = [line for line in result.stderr.splitlines() if line.startswith('ppperf')]
        self.assertEqual(complaints, [
            "ppperf: sizes:2: -s takes a size such as 8, 64K, 16,48 or 1024:16, not 'lots'",
            "ppperf: sizes:3: a line starts with a name, not with '-s'",
            'ppperf: tests:1, sizes:4: for fadd, -s must be 8'])
        self.assertEqual([row[:2] for row in csv.reader(result.stdout.splitlines())][1:],
                         [['add', '8'], ['lat', '8'], ['lat', '16']])

    def test_failed_test_is_reported_and_the_others_run(self):
        reasons = {
            '-t am_bw -s 2K -n 1000G': 'max_parcel_size',
            '-t am_lat -s 8K -T 2 -n 1000G': 'max_parcel_size',
            '-t call_lat -s 2K -E sleep': 'max_parcel_size',
            '-t am_lat -d nothing0': "'nothing0'",
            '-t am_lat -x pigeon': 'pigeon',
            '-t am_lat -x verbs -d lo': 'verbs',
            '-t put_bw -s 100000G': "more than this host's memory",
        }
        result, rows = self.attempt([*reasons, '-t am_lat -n 3'], *pprun(2), '-x',
                                    'PP_MAX_PARCEL_SIZE=1K', PPPERF)
        self.assertEqual((result.returncode, rows[-1]['iterations']), (1, 3))
        for number, (reason, row) in enumerate(zip(reasons.values(), rows), 1):
            self.assertIn(reason, row['error'])
            self.assertEqual(result.stderr.count(f'batch:{number}: '), 1)

    def test_files_that_are_no_batch(self):
        for path, reason in {
            self.folder / 'missing': 'No such file',
            self.folder: 'Is a directory',
            self.write('empty', '# Nothing\n'): 'has no tests',
            self.write('wide', 'a -t get\n'.encode('utf-16')): 'save it as UTF-8',
            self.write('long', (5 << 20) * '#'): 'is over 4 MiB',
        }.items():
            with self.subTest(reason):
                self.assert_fails(2, reason, *LOOPBACK, '-b', path)
