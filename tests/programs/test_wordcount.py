"""wordcount, on files made to trip it."""

import random

from programs import BIN, PROVIDERS, ProgramTest, count_with_coreutils, pprun, run

WORDCOUNT = BIN / 'wordcount'


class Wordcount(ProgramTest):
    def files(self, *contents):
        paths = [self.folder / f'{index} "$x".txt' for index in range(len(contents))]
        for path, content in zip(paths, contents):
            path.write_bytes(content)
        return paths

    def check(self, *contents, ranks=4, providers=('shm',)):
        paths = self.files(*contents)
        expected = count_with_coreutils(paths)
        for provider in providers:
            with self.subTest(provider):
                found = self.output_of(*pprun(ranks, provider), WORDCOUNT, *paths)
                self.assert_same_lines(found, expected)

    def test_lines_go_by_falling_count_and_then_by_word(self):
        paths = self.files(b"The cat's hat, THE cat_2b\r\ncaf\xc3\xa9 @[`{ the", b'a ab b')
        expected = '3 the\n2 b\n2 cat\n1 a\n1 ab\n1 caf\n1 hat\n1 s\n'
        self.assertEqual(self.output_of(*pprun(2), WORDCOUNT, *paths), expected)
        self.assertEqual(self.output_of(WORDCOUNT, *paths), expected)
        self.assertEqual(count_with_coreutils(paths), expected)

    def test_words_of_any_length(self):
        lengths = [*range(1, 40), *range(4060, 4100), 65535, 65536, 65537, 3_000_000]
        text = b' '.join(b'x' * length for length in lengths)
        self.check(text, text.upper(), providers=PROVIDERS)

    def test_words_across_the_edge_of_a_read(self):
        self.check(*(b' ' * (65536 - before) + b'edge' for before in range(6)), b'seven, ' * 50_000)

    def test_binary_files(self):
        self.check(random.Random(1).randbytes(500_000), bytes(range(256)), b'a\0b\0' * 1000)

    def test_files_with_no_words_print_nothing(self):
        paths = self.files(b'', b'123 \n')
        self.assertEqual(self.output_of(*pprun(3), WORDCOUNT, *paths), '')

    def test_more_ranks_than_files_or_words(self):
        self.check(b'one two two', ranks=9, providers=PROVIDERS)

    def test_thousands_of_files(self):
        self.check(*(random.Random(seed).randbytes(40) for seed in range(3000)))

    def test_file_named_twice_counts_twice(self):
        path, = self.files(b'again')
        self.assertEqual(self.output_of(*pprun(2), WORDCOUNT, path, path), '2 again\n')

    def test_missing_file_fails_the_job_with_no_counts(self):
        missing = self.folder / 'missing'
        for provider in PROVIDERS:
            with self.subTest(provider):
                self.assert_fails(1, f'wordcount: {missing}: No such file or directory',
                                  *pprun(3, provider), WORDCOUNT, *self.files(b'word'), missing)

    def test_folder_fails_the_job_with_no_counts(self):
        self.assert_fails(1, f'wordcount: {self.folder}: Is a directory',
                          *pprun(3), WORDCOUNT, self.folder, *self.files(b'word'))

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open('/dev/full', 'w') as full:
            for text in b'short', random.Random(1).randbytes(100_000):
                self.assert_fails(1, 'cannot write the counts: No space left on device',
                                  WORDCOUNT, *self.files(text), stdout=full)

    def test_time_goes_to_stderr_once(self):
        result = run(*pprun(2), WORDCOUNT, '--time', *self.files(b'word'))
        self.assertEqual(result.stdout, '1 word\n')
        self.assertRegex(result.stderr, r'\A\d+\.\d+ seconds\n\Z')

    def test_no_file_is_bad_usage(self):
        self.assert_fails(2, 'usage:', WORDCOUNT)
