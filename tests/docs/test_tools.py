"""Each tool's page of the manual, its man page and its --help say the same."""

import re
import unittest

from manual import BUILD, output_of, page

TOOLS = ('pprun', 'ppperf', 'ppinfo')
OPTION = r'(?<![\w-])--?[A-Za-z0-9][\w-]*'


def man_page(tool):
    return BUILD / f'share/man/man1/{tool}.1'


def words(text):
    return set(re.findall(r'[\w-]*\w', text.lower()))


class Tools(unittest.TestCase):
    def test_help_lists_the_options_of_the_page(self):
        for tool in TOOLS:
            with self.subTest(tool):
                # What stands at the start of a line, before the gap that leads to its meaning.
                shown = re.findall(r'^ +(-\S*(?: \S+)*)', output_of(BUILD / 'bin' / tool, '--help'),
                                   re.M)
                listed = [row['Option'] for row in page(f'{tool}.md').rows()
                          if 'Option' in row]
                self.assertTrue(listed)
                self.assertEqual(set(re.findall(OPTION, ' '.join(shown))),
                                 set(re.findall(OPTION, ' '.join(listed))))

    def test_man_page_passes_lint(self):
        for tool in TOOLS:
            with self.subTest(tool):
                self.assertEqual(output_of('mandoc', '-Tlint', '-Wwarning', man_page(tool)), '')

    def test_man_page_has_all_the_words_and_code_of_the_page_and_no_markup(self):
        for tool in TOOLS:
            with self.subTest(tool):
                source = page(f'{tool}.md')
                typeset = output_of('mandoc', '-Tutf8', '-Owidth=1000', man_page(tool))
                shown = ' '.join(re.sub('.\b', '', typeset).split())
                # A table's headings are left out where its rows need none.
                prose = re.sub(r'^\|.*\n\| ?-.*|\]\(.*?\)', '', source.prose, flags=re.M)
                self.assertEqual(words(prose) - words(shown), set())
                for block in source.blocks:
                    self.assertIn(' '.join(block.text.split()), shown)
                self.assertNotRegex(shown, r'`|\*\*|\]\(|\\f|\| ---')
