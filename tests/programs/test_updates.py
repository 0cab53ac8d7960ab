"""updates, against the same arithmetic in one process."""

from programs import BIN, PROVIDERS, ProgramTest, pprun, run

UPDATES = BIN / 'updates'
WORD = (1 << 64) - 1


def checksum(ranks, bits, count):
    table = list(range(ranks << bits))
    for index in range(1, ranks * count + 1):
        value = index * 0x9e3779b97f4a7c15 & WORD
        value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9 & WORD
        value = (value ^ value >> 27) * 0x94d049bb133111eb & WORD
        value ^= value >> 31
        owner = (value >> 32) * ranks >> 32
        table[owner << bits | value % (1 << bits)] ^= value
    return f'{sum(word * (2 * index + 1) for index, word in enumerate(table)) & WORD:016x}\n'


class Updates(ProgramTest):
    def test_every_update_lands_once_in_its_word(self):
        for provider in PROVIDERS:
            for ranks, bits, count in (3, 10, 40_000), (2, 0, 0):
                with self.subTest(provider=provider, ranks=ranks):
                    result = run(*pprun(ranks, provider), UPDATES, str(bits), str(count))
                    self.assertEqual((result.returncode, result.stdout),
                                     (0, checksum(ranks, bits, count)))
                    self.assertRegex(result.stderr, r'\A\d+\.\d+ seconds\n\Z')

    def test_bad_numbers_are_bad_usage(self):
        for arguments in (), ('10',), ('33', '1'), ('10', '-1'), ('10', '1k'), ('', '1'):
            self.assert_fails(2, 'usage:', UPDATES, *arguments)
