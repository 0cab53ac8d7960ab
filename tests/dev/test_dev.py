"""`tools/dev check` and its report of skipped tests, on a project small enough to build at once."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BORROWED = 'tools/dev', 'tools/skipped.py', 'CMakePresets.json', '.clang-format', '.clang-tidy'
LINTERS = 'clang-format', 'clang-tidy', 'shellcheck', 'flake8', 'mypy'

FILES = {
    '.gitignore': '/build/\n',
    'CMakeLists.txt': '''
        cmake_minimum_required(VERSION 3.21)
        project(small C)
        set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
        add_executable(small small.c)
        enable_testing()
        add_test(NAME quick COMMAND sh ${PROJECT_SOURCE_DIR}/quick)
        set_tests_properties(quick PROPERTIES LABELS check SKIP_RETURN_CODE 77)
        add_test(NAME slow COMMAND false)''',
    'small.c': 'int main(void)\n{\n    return 0;\n}\n',
    'untouched.c': 'int   badly_formatted ;\n',
    'quick': 'true\n',
}


class Check(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {name: value for name, value in os.environ.items()
                            if name != 'CI' and not name.startswith(('GIT_', 'CTEST_'))}
        self.environment |= {'GIT_CONFIG_GLOBAL': os.devnull, 'GIT_CONFIG_SYSTEM': os.devnull}
        (self.folder / 'tools').mkdir()
        for name in BORROWED:
            shutil.copy(SOURCE / name, self.folder / name)
        for name, text in FILES.items():
            (self.folder / name).write_text(text)
        for words in 'init -q', 'add .', 'commit -q -m Start':
            self.run_in_project('git', '-c', 'user.name=Test', '-c', 'user.email=test@localhost',
                                *words.split())

    def run_in_project(self, *command, passes=True, **variables):
        result = subprocess.run(command, cwd=self.folder, env=self.environment | variables,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, text=True, timeout=120)
        self.assertEqual(result.returncode == 0, passes, result.stdout)
        return result.stdout

    def check(self, name, text, **options):
        (self.folder / name).write_text(text)
        return self.run_in_project('tools/dev', 'check', **options)

    def test_it_fails_at_a_failed_test(self):
        self.assertIn('quick (Failed)', self.check('quick', 'false\n', passes=False))

    @unittest.skipUnless(all(map(shutil.which, LINTERS)), 'needs the linters')
    def test_it_lints_a_changed_file_until_that_passes(self):
        for _ in range(2):
            output = self.check('small.c', 'int main(void) {return 1;}\n', passes=False)
            self.assertIn('clang-format-violations', output)
        output = self.check('small.c', FILES['small.c'].replace('0', '1'))
        self.assertIn('changed files (1)', output)
        self.assertIn('changed files (0)', self.run_in_project('tools/dev', 'check'))

    def test_it_names_each_kind_of_skip_and_ci_allows_none(self):
        for script, report in (
                ("echo \"a (b) ... skipped 'needs root'\"; echo 'This test needs root.'",
                 'needs root:\n    quick(2)\n'),
                ("echo '[  SKIPPED ] a'", 'no reason was given:\n    quick(1)\n'),
                ('exit 77', 'no reason was given:\n    quick(1)\n')):
            with self.subTest(script):
                self.assertIn(report, self.check('quick', script))
        self.assertIn('CI must run every test',
                      self.check('quick', 'exit 77', passes=False, CI='true'))
