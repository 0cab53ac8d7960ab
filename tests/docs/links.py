"""Finds the dead links of a manual, in the source tree or installed."""

import re
from collections import Counter

FENCE = re.compile(r'^ *```.*?^ *```$', re.M | re.S)
# Inline, a reference's definition, or HTML.
LINK = re.compile(r'(?:\]\(|^ *\[[^^\]][^\]]*\]: +|\b(?:href|src)=")([^)"\s]+)', re.M)


def prose_of(page):
    return FENCE.sub('', page.read_text(encoding='utf-8'))


def anchors_of(file):
    """As GitHub makes them: from the headings of a page, and from the lines of any other file."""
    if file.suffix != '.md':
        return {f'L{number + 1}' for number in range(len(file.read_bytes().splitlines()))}
    prose, counts = prose_of(file), Counter()
    anchors = set(re.findall(r'<a (?:id|name)="(.+?)"', prose))
    for heading in re.findall(r'^#+ (.*)', prose, re.M):
        name = re.sub(r'\]\(.*?\)|[^\w\- ]', '', heading.lower()).replace(' ', '-')
        anchors.add(f'{name}-{counts[name]}' if counts[name] else name)
        counts[name] += 1
    return anchors


def is_dead(link, page, root):
    path, _, anchor = link.partition('#')
    target = (page.parent / path).resolve() if path else page.resolve()
    if not target.exists() or not target.is_relative_to(root.resolve()):
        return True
    return bool(anchor) and not (target.is_file() and anchor in anchors_of(target))


def dead_links(root, pages=None):
    """Those of the pages, or of all pages under `root`. A link that leaves `root` is dead."""
    pages = pages or sorted(root.rglob('*.md'))
    assert pages, f'{root} has no pages'
    return [f'{page.relative_to(root)}: {link}' for page in pages
            for link in LINK.findall(re.sub(r'`[^`]+`', '', prose_of(page)))
            if not re.match(r'[a-z]+:', link) and is_dead(link, page, root)]
