"""A project that builds parcelport as a part of itself, and the source on a sparse system."""

import json
import os
import re
import shutil
from pathlib import Path

from consumer import CMAKE, SONAME, ConsumerTest
from programs import SOURCE, run

# Its targets have the names of two of the examples.
PARENT = '''
project(parent VERSION 7 LANGUAGES C)
include(FetchContent)
include(GNUInstallDirs)
find_package(PkgConfig)
find_package(Threads)
FetchContent_Declare(parcelport GIT_REPOSITORY "{url}" GIT_TAG main)

function(write_variables file)
    get_cmake_property(names VARIABLES)
    foreach(name IN LISTS names)
        string(MD5 digest "${{${{name}}}}")
        string(APPEND text "${{name}} ${{digest}}\\n")
    endforeach()
    file(WRITE ${{CMAKE_BINARY_DIR}}/${{file}} "${{text}}")
endfunction()

{before}
write_variables(before.txt)
FetchContent_MakeAvailable(parcelport)
write_variables(after.txt)

add_executable(wordcount wordcount.c)
target_link_libraries(wordcount PRIVATE parcelport::parcelport)
add_executable(hello hello.c)
target_link_libraries(hello PRIVATE parcelport::parcelport_static)
set_target_properties(wordcount hello PROPERTIES EXPORT_COMPILE_COMMANDS ON)
file(GENERATE OUTPUT pprun.txt CONTENT $<TARGET_FILE:parcelport::pprun>)
'''

# Ours; what FetchContent and FindPkgConfig keep; and the arguments of write_variables.
HARMLESS = re.compile(r'.*(parcelport|PARCELPORT)|FETCHCONTENT_|GIT_EXECUTABLE$|__cmake_|'
                      r'prefix_result$|ARG[V0]+$|file$')

UNDER_PMIX = {'PMIX_RANK': '0', 'PMIX_NAMESPACE': 'job', 'PMIX_SERVER_URI': 'none'}


def not_source(folder, names):
    return [name for name in names
            if name == '.git' or (Path(folder) == SOURCE and name.startswith('build'))
            or Path(folder, name, 'CMakeCache.txt').exists()]


class FetchContent(ConsumerTest):
    def setUp(self):
        super().setUp()
        self.no_cpp = {'CXX': str(self.folder / 'no-such-compiler')}

    def commit_the_source(self):
        """As it is now: the checkout may have uncommitted changes, or be no repository at all."""
        repository = self.folder / 'repository'
        shutil.copytree(SOURCE, repository, ignore=not_source, symlinks=True)
        environment = {name: value for name, value in os.environ.items() if name[:4] != 'GIT_'}
        environment |= {'GIT_CONFIG_GLOBAL': os.devnull, 'GIT_CONFIG_SYSTEM': os.devnull}
        for words in 'init -q -b main', 'add .', 'commit -q -m Source':
            self.output_of('git', '-c', 'user.name=Test', '-c', 'user.email=test@localhost',
                           *words.split(), cwd=repository, env=environment)
        return repository.as_uri()

    def parent(self, before):
        self.example('wordcount.c')
        self.example('hello.c')
        return PARENT.format(url=self.commit_the_source(), before=before)

    def assert_no_variable_leaked(self, build):
        before, after = (set((build / name).read_text().splitlines())
                         for name in ('before.txt', 'after.txt'))
        changed = {line.split()[0] for line in before ^ after}
        self.assertIn('PARCELPORT_WERROR', changed)
        self.assertEqual({name for name in changed if not HARMLESS.match(name)}, set())

    def assert_no_flag_leaked(self, build):
        commands = json.loads((build / 'compile_commands.json').read_text())
        self.assertCountEqual([Path(each['file']).name for each in commands],
                              ['hello.c', 'wordcount.c'])
        for each in commands:
            self.assertEqual(re.findall(r' (-[^oc]\S*)', each['command']),
                             [f'-I{build}/_deps/parcelport-src/include'])

    def optimisation_levels(self, build):
        """For each source file, the last -O of its command, which is the one that counts."""
        commands = self.output_of('ninja', '-C', build, '-t', 'commands')
        return {os.path.relpath(file, self.folder): [None, *re.findall(r' (-O\w*)', command)][-1]
                for command, file in re.findall(r'^(.*) -c (\S+)$', commands, re.MULTILINE)}

    def assert_no_test_was_made(self, build):
        targets = self.output_of('ninja', '-C', build, '-t', 'targets', 'all')
        self.assertIn('/tools/pprun/', targets)
        self.assertNotRegex(targets, 'parcelport-build/(tests|examples|tools/bench)/')
        self.assertIn('Total Tests: 0', self.output_of('ctest', '-N', cwd=build))

    def test_parent_with_tests_of_its_own_gets_the_library_alone(self):
        # A build is slow, so this one is also the one without PMIx and without C++.
        build = self.build(self.parent('include(CTest)\nset(PARCELPORT_PMIX OFF)'),
                           CFLAGS='', **self.no_cpp)
        pprun = (build / 'pprun.txt').read_text()
        self.check_wordcount(pprun, build / 'wordcount')
        self.assertNotIn(SONAME, self.needed_by(build / 'hello'))
        self.assertIn('from rank 1', self.output_of(pprun, '-n', '2', build / 'hello'))
        self.assert_fails(1, 'built without it', build / 'hello', env=os.environ | UNDER_PMIX)

        self.assert_no_variable_leaked(build)
        self.assert_no_flag_leaked(build)
        self.assert_no_test_was_made(build)

    def test_parent_that_has_not_chosen_whether_to_test_keeps_the_choice(self):
        result = self.configure(self.parent(''))
        self.assertEqual((result.returncode, result.stderr), (0, ''))
        self.assert_no_variable_leaked(self.folder / 'build')

    def test_library_is_optimised_unless_the_parent_says_otherwise(self):
        parent, build = self.parent(''), self.folder / 'build'
        for build_type, flags, ours, theirs in (('', '', '-O3', None), ('Debug', '', None, None),
                                                ('', '-O1', '-O1', '-O1')):
            with self.subTest(build_type=build_type, flags=flags):
                result = self.configure(parent, f'-DCMAKE_BUILD_TYPE={build_type}',
                                        f'-DCMAKE_C_FLAGS={flags}')
                self.assertEqual((result.returncode, result.stderr), (0, ''))
                levels = self.optimisation_levels(build)
                self.assertEqual({levels.pop('hello.c'), levels.pop('wordcount.c')}, {theirs})
                self.assertEqual(set(levels.values()), {ours})
                self.assertIn(f'\nCMAKE_BUILD_TYPE:STRING={build_type}\n',
                              (build / 'CMakeCache.txt').read_text())

    def test_source_configures_with_no_cpp_compiler_pmix_or_cmocka(self):
        modules = self.folder / 'modules'
        modules.mkdir()
        search = self.output_of('pkg-config', '--variable=pc_path', 'pkg-config').strip()
        for folder in [*search.split(':'), *os.environ.get('PKG_CONFIG_PATH', '').split(':')]:
            for module in Path(folder).glob('*.pc'):
                if not re.search('pmix|cmocka', module.name):
                    shutil.copy(module, modules)
        environment = os.environ | self.no_cpp | {'PKG_CONFIG_LIBDIR': str(modules),
                                                  'PKG_CONFIG_PATH': ''}
        result = run(CMAKE, '-G', 'Ninja', '-S', SOURCE, '-B', self.folder / 'build',
                     env=environment)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn('tests need cmocka', result.stdout)
        targets = self.output_of('ninja', '-C', self.folder / 'build', '-t', 'targets', 'all')
        self.assertIn('pmix_absent.c', targets)
        self.assertIn('bin/wordcount', targets)
        self.assertNotIn('bin/futures', targets)
