"""The C++ example, against the formula for a sum of squares."""

from programs import BIN, PROVIDERS, ProgramTest, pprun, run


def squares_up_to(last):
    return last * (last + 1) * (2 * last + 1) // 6


def expected_lines(ranks, length):
    for task in range(ranks * ranks):
        total = squares_up_to((task + 1) * length) - squares_up_to(task * length)
        yield f'rank {task % ranks} added {length} squares from {task * length + 1}: {total}'


class Futures(ProgramTest):
    def check(self, launcher, ranks, length):
        output = self.output_of(*launcher, BIN / 'futures', str(length))
        self.assertEqual(sorted(output.splitlines()), sorted(expected_lines(ranks, length)))

    def test_every_future_gets_the_sum_of_its_own_vector(self):
        for provider in PROVIDERS:
            for length in 0, 3, 200_000:
                with self.subTest(provider=provider, length=length):
                    self.check(pprun(3, provider), 3, length)

    def test_with_no_launcher_it_calls_itself(self):
        self.check([], 1, 200_000)

    def test_call_that_fails_at_the_other_rank_throws_from_its_future(self):
        program = [BIN / 'futures', '200000']
        modest = ['env', 'PP_MAX_PARCEL_SIZE=64K', BIN / 'futures', '1']
        result = run(*pprun(1), *program, ':', '-n', '1', *modest)
        self.assertRegex(result.stderr, r'futures: .*rank 1.*max_parcel_size')
        self.assertEqual(result.returncode, 1)

    def test_bad_length_is_reported(self):
        for length in '-1', '1x', '':
            self.assert_fails(2, 'usage', BIN / 'futures', length)
