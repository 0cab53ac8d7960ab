"""The installed manual has no dead link, however its pages are laid out."""

from consumer import CMAKE, ConsumerTest
from links import dead_links
from programs import SOURCE

TREE = {
    'README.md': '[a](docs/guides/deep/start.md#steps-1) [b](NEWS.md) [c](https://a.invalid/b)',
    'NEWS.md': '[a][key]\n\n[key]: cmake/names.map\n',
    'LICENSE': '',
    'docs/guides/deep/start.md':
        '# Steps\n## Steps\n[a](#steps) [b](../../../core/a/wire.h#L2 "title"); [c](../../..)\n'
        '[d](../../../include/) [e](../../../tests/notes.md#the-pp_x-call) `f[0](g)`\n'
        '[h](../../../examples/one/CMakeLists.txt) <img src="../../../art/plot.svg">\n'
        '```c\nhandlers[i](port);\n```\n',
    'tests/notes.md': '## The `pp_x` call\n[a](lab/host.py) [b](../README.md)',
    'tests/lab/host.py': '',
    'core/a/wire.h': 'one\ntwo\n',
    'cmake/names.map': '',
    'include/deep/port.h': '',
    'art/plot.svg': '',
    'examples/one/one.c': '',
    'examples/one/CMakeLists.txt': '',
}


class Manual(ConsumerTest):
    def write_tree(self, files):
        root = self.folder / 'source tree'
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return root

    def test_each_link_of_the_installed_manual_leads_to_a_file_and_a_heading(self):
        manual = self.install().rename(self.folder / 'moved') / 'share/doc/parcelport'
        self.assertEqual(dead_links(manual), [])

    def test_whatever_the_pages_link_to_is_installed_and_nothing_else(self):
        source = self.write_tree(TREE | {'core/a/wire.c': '', 'examples/CMakeLists.txt': ''})
        manual = self.folder / 'installed manual'
        self.output_of(CMAKE, f'-Dmanual_source={source}', f'-Dmanual_destination={manual}',
                       '-P', SOURCE / 'cmake/install_manual.cmake')
        self.assertCountEqual([str(path.relative_to(manual)) for path in manual.rglob('*')
                               if path.is_file()], TREE)
        self.assertEqual(dead_links(manual), [])

    def test_each_kind_of_dead_link_is_noticed(self):
        dead = ['gone.md', '#gone', 'NEWS.md#gone', 'docs/guides/deep/start.md#steps-2',
                'core/a/wire.h#L3', 'core#gone', '..']
        text = ' '.join(f'[`a`]({link})' for link in dead) + '\n[b]: b.h\n<img src="c.svg">'
        self.assertEqual(dead_links(self.write_tree(TREE | {'README.md': text})),
                         [f'README.md: {link}' for link in [*dead, 'b.h', 'c.svg']])
