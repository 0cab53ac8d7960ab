"""The public headers, under the strictest warnings that a program may be built with."""

from consumer import INCLUDE, ConsumerTest, declarations
from programs import BUILD

WARNINGS = '-Werror -Wall -Wextra -pedantic-errors -Wshadow -Wconversion -Wundef -Wcast-qual'
EVERYTHING = '-Werror -pedantic-errors -Weverything -Wno-padded'
COMPILERS = (
    f'gcc -x c -std=c99 {WARNINGS} -Wstrict-prototypes -Wredundant-decls -Wc++-compat',
    f'g++ -x c++ -std=c++17 {WARNINGS} -Wold-style-cast -Wzero-as-null-pointer-constant',
    f'clang -x c -std=c99 {EVERYTHING}',
    f'clang++ -x c++ -std=c++17 {EVERYTHING} -Wno-c++98-compat-pedantic',
)


class Headers(ConsumerTest):
    def test_each_compiles_alone_and_twice(self):
        sources = []
        for header in INCLUDE.rglob('*.h'):
            sources.append(self.folder / f'{header.stem}.c')
            sources[-1].write_text(f'#include <{header.relative_to(INCLUDE)}>\n' * 2)
        self.assertIn(self.folder / 'parcelport.c', sources)
        for compiler in COMPILERS:
            with self.subTest(compiler):
                self.output_of(*compiler.split(), '-I', INCLUDE, '-fsyntax-only', *sources)

    def test_every_function_links_from_cpp(self):
        source = self.folder / 'all.cpp'
        source.write_text('#include <parcelport.h>\nint main() {}\n' + ''.join(
            f'auto *address_of_{name} = &{name};\n' for name in declarations()))
        self.output_of('g++', '-I', INCLUDE, '-o', self.folder / 'all', source,
                       BUILD / 'lib/libparcelport.so')
