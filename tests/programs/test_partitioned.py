"""The example of partitioned communication, against a sieve."""

from programs import BIN, PROVIDERS, ProgramTest, pprun


def lines_by_sieve(parts, length):
    end = parts * length + 1
    counts = [0] * end
    for divisor in range(1, end):
        for multiple in range(divisor, end, divisor):
            counts[multiple] += 1
    for first in range(1, end, length):
        part = counts[first:first + length]
        yield (f'{first} to {first + length - 1}: {sum(part)} divisors, '
               f'most in {first + part.index(max(part))}')


class Partitioned(ProgramTest):
    def check(self, launcher, ranks, parts, length):
        output = self.output_of(*launcher, BIN / 'partitioned', str(parts), str(length))
        self.assertEqual(sorted(output.splitlines()), sorted(lines_by_sieve(ranks * parts, length)))

    def test_every_part_is_used_once_and_whole(self):
        for provider in PROVIDERS:
            for parts, length in (8, 3000), (2000, 1), (100, 50):
                with self.subTest(provider=provider, parts=parts, length=length):
                    self.check(pprun(3, provider), 3, parts, length)

    def test_with_no_launcher_it_sends_to_itself(self):
        self.check([], 1, 16, 2000)

    def test_bad_count_is_reported(self):
        self.assert_fails(2, 'usage', BIN / 'partitioned', '0')
