"""What `cmake --install` gives a user, and programs built against it with pkg-config."""

import os
import re

from consumer import CC, SONAME, VERSION, ConsumerTest, declarations, library_folder
from programs import BUILD, SOURCE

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


class Installation(ConsumerTest):
    def setUp(self):
        super().setUp()
        self.prefix = self.install().rename(self.folder / 'moved')
        self.lib = library_folder(self.prefix)
        self.pprun = self.prefix / 'bin/pprun'

    def exported_by(self, library, option):
        symbols = self.output_of('nm', '--defined-only', option, self.lib / library)
        # Type A is the name of a version.
        return re.findall(r'^[0-9a-f]+ [^A] (\S+)', symbols, re.MULTILINE)

    def test_shared_library_exports_the_headers_functions_alone_and_each_with_a_version(self):
        exported = [name.partition('@@') for name in self.exported_by(SONAME, '--dynamic')]
        self.assertCountEqual([name for name, _, _ in exported], declarations())
        for name, _, version in exported:
            self.assertRegex(version, r'^PARCELPORT_\d+\.\d+$', name)

    def test_static_library_exports_the_headers_functions_alone(self):
        self.assertCountEqual(self.exported_by('libparcelport.a', '-g'), declarations())

    def test_bin_has_the_tools_alone_and_libexec_has_the_examples(self):
        self.assertCountEqual(os.listdir(self.prefix / 'bin'), ['ppinfo', 'ppperf', 'pprun'])
        self.assertCountEqual(os.listdir(self.prefix / 'libexec/parcelport'),
                              ['futures', 'hello', 'kvstore', 'partitioned', 'sgd', 'tasks',
                               'updates', 'wordcount'])

    def test_installed_programs_find_the_installed_library(self):
        examples = self.prefix / 'libexec/parcelport'
        self.check_wordcount(self.pprun, examples / 'wordcount')
        self.assertIn('from rank 0', self.output_of(examples / 'hello'))
        self.assertIn('usage:', self.output_of(self.prefix / 'bin/ppperf', '--help'))
        self.assertIn('PROVIDER', self.output_of(self.prefix / 'bin/ppinfo'))

    def test_manual_and_licence_are_installed(self):
        for name in ('man/man1/pprun.1', 'man/man1/ppperf.1', 'man/man1/ppinfo.1',
                     'doc/parcelport/LICENSE', 'doc/parcelport/README.md',
                     'doc/parcelport/CHANGELOG.md', 'doc/parcelport/examples/hello/hello.c',
                     *(f'doc/parcelport/{page.relative_to(SOURCE)}'
                       for page in SOURCE.glob('docs/**/*.md'))):
            self.assertGreater((self.prefix / 'share' / name).stat().st_size, 0)

    def test_no_file_for_build_tools_names_the_checkout_or_the_first_prefix(self):
        files = [*self.lib.rglob('*.pc'), *self.lib.rglob('*.cmake')]
        self.assertGreater(len(files), 1)
        for file in files:
            for folder in SOURCE, BUILD, self.folder:
                self.assertNotIn(f'{folder}/', file.read_text())

    def test_wordcount_builds_with_the_shared_library(self):
        program = self.compile('wordcount', *self.shared_flags(self.prefix))
        self.assertIn(SONAME, self.needed_by(program))
        self.check_wordcount(self.pprun, program)

    def test_wordcount_builds_with_the_static_library(self):
        flags = self.pkg_config(self.prefix, '--cflags', '--libs', '--static')
        flags[flags.index('-lparcelport')] = '-l:libparcelport.a'
        program = self.compile('wordcount', *flags)
        self.assertNotIn(SONAME, self.needed_by(program))
        self.check_wordcount(self.pprun, program)

    def test_wordcount_gathers_even_the_smallest_tables_by_rendezvous(self):
        source = self.folder / 'counting_close.c'
        source.write_text(COUNTING_CLOSE)
        program = self.compile('wordcount', source, '-Wl,--wrap=pp_close',
                               *self.shared_flags(self.prefix))
        output = self.output_of(self.pprun, '-n', '3', program, os.devnull)
        self.assertLessEqual({'rank 1: 1 rendezvous', 'rank 2: 1 rendezvous'},
                             set(output.splitlines()))

    def test_library_and_pkg_config_give_the_projects_version(self):
        source = self.folder / 'version.c'
        source.write_text('#include <parcelport.h>\n#include <stdio.h>\n'
                          'int main(void) { puts(pp_version()); }\n')
        self.output_of(CC, '-o', self.folder / 'version', source, *self.shared_flags(self.prefix))
        self.assertEqual(self.output_of(self.folder / 'version'), VERSION + '\n')
        self.assertEqual(self.pkg_config(self.prefix, '--modversion'), [VERSION])
