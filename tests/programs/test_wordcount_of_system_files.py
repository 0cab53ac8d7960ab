"""wordcount equals `tr | sort | uniq -c` on real files."""

from pathlib import Path

from programs import BIN, PROVIDERS, ProgramTest, count_with_coreutils, pprun


class SystemFiles(ProgramTest):
    def check(self, folder, least_files):
        names = [path.relative_to(folder) for path in folder.rglob('*') if path.is_file()]
        if len(names) < least_files:
            self.skipTest(f'{folder} has only {len(names)} files')
        expected = count_with_coreutils(folder / name for name in names)
        for provider in PROVIDERS:
            with self.subTest(provider):
                found = self.output_of(*pprun(4, provider), BIN / 'wordcount', *names, cwd=folder)
                self.assert_same_lines(found, expected)

    def test_licences(self):
        self.check(Path('/usr/share/common-licenses'), 10)

    def test_every_header(self):
        self.check(Path('/usr/include'), 100)
