"""What the tests share to play a project that depends on parcelport."""

import os
import re
import shlex
import shutil

from programs import BUILD, PROVIDERS, SOURCE, ProgramTest, count_with_coreutils, run

CC = os.environ.get('CC', 'cc')
CMAKE = os.environ.get('CMAKE', 'cmake')
INCLUDE = SOURCE / 'include'
SONAME = 'libparcelport.so.0'
(VERSION,) = re.findall(r'parcelport VERSION (\S+)', (SOURCE / 'CMakeLists.txt').read_text())


def declarations(include=INCLUDE):
    """The prototype of each public function, by its name."""
    text = ''.join(path.read_text() for path in sorted(include.rglob('*.h')))
    found = re.finditer(r'^PP_API [^;]*?\b(pp_\w+)\([^;]*', text, re.MULTILINE)
    return {match[1]: match[0] for match in found}


def library_folder(prefix):
    return next(prefix.rglob('libparcelport.a')).parent


class ConsumerTest(ProgramTest):
    def install(self, name='prefix'):
        self.output_of(CMAKE, '--install', BUILD, '--prefix', self.folder / name)
        return self.folder / name

    def example(self, file):
        """A copy of an example's source, so that nothing of the checkout is near it."""
        return shutil.copy(SOURCE / 'examples' / file.split('.')[0] / file, self.folder)

    def pkg_config(self, prefix, *options):
        environment = os.environ | {'PKG_CONFIG_PATH': str(library_folder(prefix) / 'pkgconfig')}
        return shlex.split(self.output_of('pkg-config', *options, 'parcelport', env=environment))

    def shared_flags(self, prefix):
        return [*self.pkg_config(prefix, '--cflags', '--libs'),
                f'-Wl,-rpath,{library_folder(prefix)}']

    def compile(self, example, *flags):
        program = self.folder / example
        self.output_of(CC, '-std=c11', '-Wall', '-Wextra', '-Wpedantic', '-o', program,
                       self.example(f'{example}.c'), *flags)
        return program

    def configure(self, text, *options, **environment):
        """Makes a CMake project of `text`, and returns how its configuring went."""
        (self.folder / 'CMakeLists.txt').write_text('cmake_minimum_required(VERSION 3.21)\n' + text)
        return run(CMAKE, '-G', 'Ninja', '-S', self.folder, '-B', self.folder / 'build', *options,
                   env=os.environ | environment)

    def build(self, text, *options, **environment):
        result = self.configure(text, *options, **environment)
        self.assertEqual(result.returncode, 0, result.stderr)
        result = run(CMAKE, '--build', self.folder / 'build')
        self.assertEqual(result.returncode, 0, result.stdout)
        return self.folder / 'build'

    def needed_by(self, program):
        return re.findall(r'NEEDED +(\S+)', self.output_of('objdump', '-p', program))

    def check_wordcount(self, pprun, program):
        files = sorted(INCLUDE.rglob('*.h'))
        for provider in PROVIDERS:
            found = self.output_of(pprun, '-n', '3', '--provider', provider, program, *files,
                                   cwd=self.folder)
            self.assert_same_lines(found, count_with_coreutils(files))
