"""What `cmake --install` gives a user."""

import os
import re
import shlex

from programs import BUILD, SOURCE, ProgramTest, count_with_coreutils

CC = os.environ.get('CC', 'cc')

COUNTING_CLOSE = r'''
#include <parcelport.h>
#include <stdio.h>

pp_status __real_pp_close(pp_port *port);
pp_status __wrap_pp_close(pp_port *port)
{
    uint64_t count = 0;
    pp_counter(port, "rendezvous_sent", &count);
    printf("rank %d: %d rendezvous\n", pp_rank(port), (int)count);
    return __real_pp_close(port);
}
'''


class Installation(ProgramTest):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder / 'prefix'
        self.output_of(os.environ.get('CMAKE', 'cmake'), '--install', BUILD,
                       '--prefix', self.prefix)
        self.lib = next(self.prefix.rglob('libparcelport.so')).parent

    def pkg_config(self, *options):
        environment = os.environ | {'PKG_CONFIG_PATH': str(self.lib / 'pkgconfig')}
        return shlex.split(self.output_of('pkg-config', *options, 'parcelport', env=environment))

    def shared_flags(self):
        return [*self.pkg_config('--cflags', '--libs'), f'-Wl,-rpath,{self.lib}']

    def compile(self, example, *flags):
        program = self.folder / example
        self.output_of(CC, '-std=c11', '-Wall', '-Wextra', '-Wpedantic', '-o', program,
                       SOURCE / 'examples' / example / f'{example}.c', *flags)
        return program

    def check_wordcount(self, program):
        files = sorted(SOURCE.glob('include/parcelport/*.h'))
        for provider in 'shm', 'tcp':
            found = self.output_of(self.prefix / 'bin/pprun', '-n', '3', '--provider', provider,
                                   program, *files)
            self.assert_same_lines(found, count_with_coreutils(files))

    def test_both_libraries_export_the_headers_functions_and_nothing_else(self):
        headers = ''.join(path.read_text() for path in self.prefix.glob('include/**/*.h'))
        declared = set(re.findall(r'^PP_API .*?\b(pp_\w+)\(', headers, re.MULTILINE))
        self.assertIn('pp_send', declared)
        for library, option in ('libparcelport.so', '--dynamic'), ('libparcelport.a', '-g'):
            with self.subTest(library):
                symbols = self.output_of('nm', '--defined-only', option, self.lib / library)
                # Type A is the name of the symbols' version.
                exported = set(re.findall(r'^[0-9a-f]+ [^A] ([^@\s]+)', symbols, re.MULTILINE))
                self.assertEqual(exported, declared)

    def test_installed_programs_find_the_installed_library(self):
        self.check_wordcount(self.prefix / 'bin/wordcount')
        self.assertIn('from rank 0', self.output_of(self.prefix / 'bin/hello'))
        self.assertIn('usage:', self.output_of(self.prefix / 'bin/ppperf', '--help'))
        self.assertIn('PROVIDER', self.output_of(self.prefix / 'bin/ppinfo'))

    def test_examples_build_with_pkg_config_alone(self):
        flags = self.shared_flags()
        self.check_wordcount(self.compile('wordcount', *flags))
        self.assertIn('from rank 0', self.output_of(self.compile('hello', *flags)))

    def test_example_builds_with_the_static_library(self):
        for shared in self.lib.glob('libparcelport.so*'):
            shared.unlink()
        flags = self.pkg_config('--cflags', '--libs', '--static')
        self.check_wordcount(self.compile('wordcount', *flags))

    def test_wordcount_gathers_even_the_smallest_tables_by_rendezvous(self):
        source = self.folder / 'counting_close.c'
        source.write_text(COUNTING_CLOSE)
        program = self.compile('wordcount', source, '-Wl,--wrap=pp_close', *self.shared_flags())
        output = self.output_of(self.prefix / 'bin/pprun', '-n', '3', program, os.devnull)
        self.assertLessEqual({'rank 1: 1 rendezvous', 'rank 2: 1 rendezvous'},
                             set(output.splitlines()))

    def test_library_and_pkg_config_give_the_same_version(self):
        source = self.folder / 'version.c'
        source.write_text('#include <parcelport.h>\n#include <stdio.h>\n'
                          'int main(void) { puts(pp_version()); }\n')
        self.output_of(CC, '-o', self.folder / 'version', source, *self.shared_flags())
        self.assertEqual(self.output_of(self.folder / 'version').split(),
                         self.pkg_config('--modversion'))
