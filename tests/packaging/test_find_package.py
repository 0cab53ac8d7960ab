"""CMake projects that find an installation which has been moved."""

from consumer import SONAME, VERSION, ConsumerTest

WORDCOUNT = f'''
project(consumer C)
find_package(parcelport {VERSION} REQUIRED)
add_executable(with_shared wordcount.c)
target_link_libraries(with_shared PRIVATE parcelport::parcelport)
add_executable(with_static wordcount.c)
target_link_libraries(with_static PRIVATE parcelport::parcelport_static)
file(GENERATE OUTPUT pprun.txt CONTENT $<TARGET_FILE:parcelport::pprun>)
'''

FUTURES = '''
project(consumer CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(parcelport REQUIRED)
find_package(Threads REQUIRED)
add_executable(futures futures.cpp)
target_link_libraries(futures PRIVATE parcelport::parcelport Threads::Threads)
'''


class FindPackage(ConsumerTest):
    def setUp(self):
        super().setUp()
        self.prefix = self.install().rename(self.folder / 'moved with spaces')
        self.pprun = self.prefix / 'bin/pprun'
        self.search = f'-DCMAKE_PREFIX_PATH={self.prefix}'

    def test_wordcount_builds_with_either_library(self):
        self.example('wordcount.c')
        build = self.build(WORDCOUNT, self.search)
        self.assertEqual((build / 'pprun.txt').read_text(), str(self.pprun))
        self.assertIn(SONAME, self.needed_by(build / 'with_shared'))
        self.assertNotIn(SONAME, self.needed_by(build / 'with_static'))
        self.check_wordcount(self.pprun, build / 'with_shared')
        self.check_wordcount(self.pprun, build / 'with_static')

    def test_project_without_c_builds_the_cpp_example(self):
        self.example('futures.cpp')
        build = self.build(FUTURES, self.search)
        self.assertIn('rank 1 added 3 squares from 4: 77\n',
                      self.output_of(self.pprun, '-n', '2', build / 'futures', '3'))

    def test_another_major_version_is_refused(self):
        result = self.configure('project(consumer NONE)\nfind_package(parcelport 1 REQUIRED)\n',
                                self.search)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn(f'version: {VERSION}', result.stderr)
