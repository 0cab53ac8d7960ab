"""The package that cpack makes. It is unpacked in a folder, and never installed on the host."""

import gzip
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

from consumer import SONAME, VERSION, ConsumerTest, library_folder
from links import dead_links
from programs import BUILD

CPACK = os.environ.get('CPACK', 'cpack')


def names_in(relations):
    return {each.split()[0] for each in relations.split(',') if each.strip()}


@unittest.skipUnless(shutil.which('dpkg-shlibdeps'), "it needs Debian's dpkg-dev")
class Package(ConsumerTest):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        folder = Path(scratch.name)
        # The packager's umask must not reach the package.
        subprocess.run([CPACK, '-B', folder], cwd=BUILD, check=True, umask=0o077)
        (cls.deb,) = folder.glob(f'parcelport_{VERSION}_*.deb')
        cls.root = folder / 'root'
        subprocess.run(['dpkg-deb', '--raw-extract', cls.deb, cls.root], check=True)
        cls.prefix = cls.root / 'usr'

    def packages_in(self, field):
        return names_in(self.output_of('dpkg-deb', '--field', self.deb, field))

    def packages_with(self, sonames):
        """For each, the host's packages that have it, and the names that those provide."""
        found = self.output_of('dpkg-query', '--search', *(f'*/{name}' for name in sonames))
        for soname in sonames:
            owners = re.findall(rf'^(\S+): .*/{re.escape(soname)}$', found, re.MULTILINE)
            yield soname, names_in(self.output_of('dpkg-query', '--show', '--showformat',
                                                  '${Package}, ${Provides}, ', *owners))

    def test_wordcount_builds_and_runs_with_its_files_alone(self):
        program = self.compile('wordcount', *self.shared_flags(self.prefix))
        self.check_wordcount(self.prefix / 'bin/pprun', program)

    def test_it_depends_on_every_library_that_is_linked_or_loaded_and_on_no_other(self):
        sonames = set()
        for binary in (library_folder(self.prefix) / SONAME, *self.prefix.glob('bin/*'),
                       *self.prefix.glob('libexec/parcelport/*')):
            sonames |= set(re.findall(r'lib[\w+-]+\.so\.\d+', binary.read_text('latin1'), re.ASCII))
        self.assertLessEqual({'libc.so.6', 'libfabric.so.1'}, sonames)

        depends, used = self.packages_in('Depends'), set()
        for soname, names in self.packages_with(sonames - {SONAME}):
            wanted = self.packages_in('Suggests') if soname.startswith('libpmix') else depends
            self.assertTrue(names & wanted, f'{soname} is in none of {wanted}')
            used |= names
        self.assertEqual(depends - used, set())

    def test_host_that_built_it_meets_its_dependencies(self):
        # With no sources it knows only what is installed. It writes a cache even to simulate.
        (self.folder / 'sources.list').touch()
        plan = self.output_of('apt-get', f'-oDir::Etc::SourceList={self.folder}/sources.list',
                              f'-oDir::Etc::SourceParts={self.folder}',
                              f'-oDir::Cache={self.folder}',
                              '--simulate', '--reinstall', 'install', self.deb)
        self.assertRegex(plan, r'Inst parcelport\b')
        self.assertNotIn('Remv', plan)

    def test_packages_built_against_it_depend_on_its_soname(self):
        major = SONAME.rpartition('.')[2]
        self.assertEqual((self.root / 'DEBIAN/shlibs').read_text(),
                         f'libparcelport {major} libparcelport{major} (>= {VERSION})\n')
        self.assertIn(f'libparcelport{major}', self.packages_in('Provides'))
        self.assertIn('ldconfig', (self.root / 'DEBIAN/triggers').read_text())

    def test_bin_has_the_tools_alone_and_each_has_a_man_page(self):
        tools = ['ppinfo', 'ppperf', 'pprun']
        self.assertCountEqual(os.listdir(self.prefix / 'bin'), tools)
        for tool in tools:
            page = gzip.decompress((self.prefix / f'share/man/man1/{tool}.1.gz').read_bytes())
            self.assertIn(b'.TH', page)
        self.assertIn('Apache', (self.prefix / 'share/doc/parcelport/copyright').read_text())

    def test_its_examples_run(self):
        self.assertIn('from rank 0', self.output_of(self.prefix / 'libexec/parcelport/hello'))

    def test_its_manual_has_no_dead_link(self):
        self.assertEqual(dead_links(self.prefix / 'share/doc/parcelport'), [])

    def test_its_files_are_roots_and_everyone_can_read_them(self):
        listing = self.output_of('dpkg-deb', '--contents', self.deb).splitlines()
        self.assertEqual({' '.join(line.split()[:2]) for line in listing},
                         {f'{mode} root/root' for mode in
                          ('drwxr-xr-x', '-rwxr-xr-x', '-rw-r--r--', 'lrwxrwxrwx')})


class Source(ConsumerTest):
    def test_its_archive_has_the_sources_and_no_build(self):
        subprocess.run([CPACK, '--config', 'CPackSourceConfig.cmake', '-B', self.folder], cwd=BUILD,
                       check=True)
        (archive,) = self.folder.glob('*.tar.gz')
        with tarfile.open(archive) as opened:
            tops = {name.split('/')[1] for name in opened.getnames() if '/' in name}
        self.assertLessEqual({'CMakeLists.txt', 'LICENSE', 'core'}, tops)
        self.assertFalse({'build', '.git'} & tops)
