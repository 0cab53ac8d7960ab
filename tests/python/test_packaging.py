"""pip builds and installs the package, which then runs with no other copy of the library."""

import os
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from .ranks import SOURCE, run

PROGRAM = '''
import importlib.metadata, parcelport
with parcelport.Port() as port:
    total = bytearray([port.rank + 1])
    port.world.allreduce(total).result()
    if port.rank == 0:
        assert 'libparcelport' not in open('/proc/self/maps').read()
        assert parcelport.__version__ == importlib.metadata.version('parcelport')
        print(total[0], port.provider(1), parcelport.__version__)
'''
OFFLINE = '--no-index', '--no-build-isolation', '--no-cache-dir', '--disable-pip-version-check'


class Packaging(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {name: value for name, value in os.environ.items()
                            if not name.startswith(('PYTHON', 'GIT_', 'LD_', 'PIP_'))}
        # Optimising the library once more would take most of the test's time.
        self.environment['CMAKE_ARGS'] = '-DCMAKE_BUILD_TYPE=None'
        self.python = self.folder / 'venv/bin/python'
        self.run_here(sys.executable, '-m', 'venv', '--without-pip', 'venv')

    def run_here(self, *command, **options):
        return run(*command, cwd=self.folder, env=self.environment, timeout=900, **options)

    def pip(self, *arguments):
        return self.run_here(sys.executable, '-m', 'pip', '--python', self.python, *arguments)

    def assert_is_installed(self):
        version = re.search(r'project\(parcelport VERSION (\S+)',
                            (SOURCE / 'CMakeLists.txt').read_text())[1]
        for provider in 'shm', 'tcp':
            self.assertEqual(self.run_here(self.python.with_name('pprun'), '-n', 2, '--provider',
                                           provider, self.python, '-c', PROGRAM),
                             f'3 {provider} {version}\n')
        (package,) = self.folder.glob('venv/lib/*/site-packages/parcelport')
        self.assertTrue((package / 'py.typed').exists() and (package / '_core.pyi').exists())
        self.assertEqual(re.findall(r' T (\w+)', self.run_here(
            'nm', '--dynamic', '--defined-only', package / '_core.abi3.so')), ['PyInit__core'])


class Checkout(Packaging):
    def test_pip_installs_it_from_a_checkout_and_removes_it(self):
        before = sorted((SOURCE / 'bindings').rglob('[!_]*[!c]'))
        self.pip('install', *OFFLINE, SOURCE / 'bindings/python')
        self.assertEqual(sorted((SOURCE / 'bindings').rglob('[!_]*[!c]')), before)
        self.assert_is_installed()
        self.pip('uninstall', '--yes', 'parcelport')
        self.assertEqual([*self.folder.glob('venv/**/*parcelport*'),
                          *self.folder.glob('venv/bin/pprun')], [])


class FromAfar(Packaging):
    def copy_of_the_sources(self):
        return shutil.copytree(SOURCE, self.folder / 'sources', ignore=lambda folder, names: [
            name for name in names
            if Path(folder) == SOURCE and name.startswith(('.git', 'build'))])

    def test_pip_installs_an_optimised_build_from_a_git_url(self):
        del self.environment['CMAKE_ARGS']
        sources = self.copy_of_the_sources()
        for words in 'init -q', 'add .', 'commit -q -m Start':
            self.run_here('git', '-C', sources, '-c', 'user.name=Test', '-c',
                          'user.email=test@localhost', *words.split())
        self.pip('install', *OFFLINE, f'git+file://{sources}#subdirectory=bindings/python')
        self.assert_is_installed()

    def test_a_wheel_from_an_sdist_runs_once_the_sources_are_gone(self):
        sources = self.copy_of_the_sources()
        name = self.run_here(sys.executable, '-c', f'''if True:
            import sys; sys.path.insert(0, "{sources}/bindings/python")
            import build_backend; print(build_backend.build_sdist("."))''').strip()
        shutil.rmtree(sources)
        self.pip('wheel', *OFFLINE, name)
        (wheel,) = self.folder.glob('parcelport-*-cp311-abi3-linux_*.whl')
        self.pip('install', *OFFLINE, wheel)
        self.assert_is_installed()
