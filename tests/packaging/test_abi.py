"""The shared library's ABI against the committed baseline, and the check against real breaks."""

import shutil

import abi
from consumer import CC, INCLUDE, SONAME, ConsumerTest, declarations
from programs import BUILD, SOURCE

LIBRARY = BUILD / 'lib' / SONAME

# A file, what to replace in it, with what, and a word that the report must have.
BREAKS = {
    'fields change places': ('port.h', 'int source;\n    pp_action action;',
                             'pp_action action;\n    int source;', 'source'),
    'a struct grows': ('memory.h', 'opaque[32]', 'opaque[33]', 'pp_remote'),
    'a status changes its value': ('status.h', 'TIMEOUT = 12', 'TIMEOUT = 99', 'PP_ERR_TIMEOUT'),
    'a parameter widens': ('progress.h', 'int timeout_ms', 'long timeout_ms', 'pp_wait'),
    'a callback gains a parameter': ('memory.h', 'uint64_t value, void *user)',
                                     'uint64_t value, int lane, void *user)', 'pp_signal_handler'),
    'a function goes': ('progress.h', 'PP_API void pp_wake(pp_port *port);', '', 'pp_wake'),
    'a version is renamed': ('parcelport.map', 'PARCELPORT_0.1', 'PARCELPORT_0.0', 'pp_open'),
}


class Abi(ConsumerTest):
    def test_library_matches_the_baseline(self):
        if '.debug_info' not in self.output_of('objdump', '-h', LIBRARY):
            self.skipTest('the library was built without -g, which the release preset has')
        report = abi.differences(abi.describe(LIBRARY, INCLUDE))
        self.assertFalse(report, f'\n{report}\nIf that is meant, read "The ABI" in CONTRIBUTING.md '
                                 'and run `tools/dev abi`.')

    def test_baseline_has_every_function_and_no_path(self):
        text = abi.BASELINE.read_text()
        for name in declarations():
            self.assertIn(f"<function-decl name='{name}'", text)
        self.assertNotRegex(text, r"='[^'\s]*/")

    def test_rights_keep_their_values(self):
        """No function's type leads to this enum, so abidiff does not see it."""
        self.output_of(CC, '-I', INCLUDE, '-fsyntax-only', '-x', 'c', '-', stdin=None,
                       input='#include <parcelport.h>\n'
                             '_Static_assert(PP_READ == 1 && PP_WRITE == 2, "ABI");\n')


class TheCheck(ConsumerTest):
    """Each case builds a library with empty functions from a changed copy of the headers."""

    def report_on(self, file=None, old=None, new=None, private='', debug='-g'):
        include = self.folder / 'include'
        shutil.copytree(INCLUDE, include, dirs_exist_ok=True)
        versions = shutil.copy(SOURCE / 'cmake/parcelport.map', self.folder)
        if file:
            path = next(self.folder.rglob(file))
            self.assertIn(old, path.read_text())
            path.write_text(path.read_text().replace(old, new))
        source, library = self.folder / 'empty.c', self.folder / SONAME
        source.write_text(f'#include <parcelport.h>\n{private}\n' + ''.join(
            f'{each} {{ __builtin_trap(); }}\n' for each in declarations(include).values()))
        self.output_of(CC, debug, '-shared', '-fPIC', '-I', include, '-o', library, source,
                       f'-Wl,-soname,{SONAME},--undefined-version,--version-script={versions}')
        return abi.differences(abi.describe(library, include))

    def test_passes_a_change_to_a_private_struct(self):
        self.assertEqual(self.report_on(private='struct pp_port { char other[7]; };'), '')

    def test_reports_each_kind_of_break(self):
        for name, (file, old, new, word) in BREAKS.items():
            with self.subTest(name):
                self.assertIn(word, self.report_on(file, old, new))

    def test_refuses_a_library_whose_types_it_cannot_see(self):
        with self.assertRaisesRegex(ValueError, 'no debug information on pp_abort'):
            self.report_on(debug='-g0')
