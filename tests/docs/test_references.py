"""What the manual points to exists, and what the library exports is in the manual."""

import re
import unittest

from links import dead_links
from manual import BUILD, PAGES, SOURCE, Page, code_of, files, output_of, page

PRODUCT = ('include', 'base', 'core', 'system', 'providers', 'bootstrap', 'assembly', 'tools')
FOLDERS = (*PRODUCT, 'bindings', 'cmake', 'docs', 'examples', 'integrations', 'tests')


def messages_of(code):
    """The string literals, joined as the compiler joins them, with … for each conversion."""
    literal = r'"((?:[^"\\\n]|\\.)*)"'
    tokens = rf"""/\*.*?\*/|'(?:[^'\\]|\\.)'|(?:{literal}(?:\s|PRI\w+)*)+"""
    for token in re.finditer(tokens, code, re.S):
        text = ''.join(re.findall(literal, re.sub(r'"\s*PRI\w+', 'u"', token[0])))
        if token[0].startswith('"'):
            yield re.sub(r'(%[-#.*\d]*[hljz]*[a-z])+', '…', text)


class Links(unittest.TestCase):
    def test_each_leads_to_a_file_and_a_heading(self):
        self.assertEqual(dead_links(SOURCE, [each.path for each in PAGES]), [])

    def test_the_readme_lists_each_page_once(self):
        listed = [re.search(r'\((.*)\)$', row['Page'])[1]
                  for row in Page(SOURCE / 'README.md').rows() if 'Page' in row]
        self.assertCountEqual(listed, [each.name for each in PAGES if each.name != 'README.md'])


class Names(unittest.TestCase):
    def test_each_file_that_is_cited_exists(self):
        paths = '\n'.join(f'{path}\n{path.parent}/' for path in files(*FOLDERS)) + '\n'
        whole = rf'(?<![\w/.-])(?:{"|".join(FOLDERS)})/[\w/.-]*[\w/]'
        for source in PAGES:
            # A page's own programs, and other projects' headers, are not in the tree.
            others = {'ucp.h', *re.findall(r'^/\* (\w+\.\w+)', source.text, re.M)}
            bare = {span for span in source.spans()
                    if re.fullmatch(r'[\w/]+\.(c|h|cpp|py|sh|awk)', span)} - others
            for name in bare | set(re.findall(whole, source.text)):
                with self.subTest(source.name, file=name):
                    self.assertTrue(f'/{name}\n' in paths or (SOURCE / name).exists())

    def test_each_function_constant_and_variable_that_is_cited_exists(self):
        keys = re.findall(r'^\| `(\w+)` \|', page('settings.md').text, re.M)
        known = {*re.findall(r'\w+', code_of(*PRODUCT)), *(f'PP_{key.upper()}' for key in keys)}
        for source in PAGES:
            with self.subTest(source.name):
                cited = re.findall(r'\b(?:ppi?_[a-z_]*[a-z]|PP_[A-Z0-9_]*[A-Z0-9])\b', source.text)
                self.assertEqual(set(cited) - known, set())

    def test_each_exported_function_has_one_row_with_its_ownership_and_threading(self):
        symbols = output_of('nm', '--dynamic', '--defined-only', BUILD / 'lib/libparcelport.so')
        rows = [row for row in page('api.md').rows() if 'Call' in row]
        self.assertCountEqual([name for row in rows for name in re.findall(r'\w+', row['Call'])],
                              re.findall(r' T (\w+)', symbols))
        for row in rows:
            with self.subTest(row['Call']):
                self.assertTrue(row['Ownership'] and row['Thread'])
                self.assertRegex(row['Blocks'], '^(never|may|yes)')

    def test_each_message_that_troubleshooting_quotes_is_in_the_source(self):
        in_code = '\n'.join(messages_of(code_of(*PRODUCT)))
        quoted = [row['Message'].strip('`')
                  for row in page('troubleshooting.md').rows() if 'Message' in row]
        self.assertTrue(quoted)
        self.assertEqual([message for message in quoted if message not in in_code], [])
