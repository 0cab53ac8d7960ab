"""Names the tests that a run of ctest skipped, by reason. It prints nothing if all of them ran.

usage: skipped.py BUILD_FOLDER...

cmocka and unittest pass a program that skipped some of its cases, so this reads what they printed.
"""

import re
import sys
import textwrap
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

REASON = re.compile(r'''^This test (needs .*)\.$|\bskipped ['"](.*)['"]$''', re.M)
ANY_SKIP = re.compile(r'^\[  SKIPPED \]|^(OK|FAILED) \(.*skipped=', re.M)


def skips_in(build: Path) -> Counter[tuple[str, str]]:
    """How many cases were skipped, for each reason and each ctest test."""
    skipped_whole = {test.get('name')
                     for test in ElementTree.parse(build / 'Testing/junit.xml').iter('testcase')
                     if test.find('skipped') is not None}
    # The report above has only the start of each test's output.
    log = (build / 'Testing/Temporary/LastTest.log').read_text(errors='replace')
    _, *parts = re.split(r'^\d+/\d+ Testing: (.*)$', log, flags=re.M)
    skips: Counter[tuple[str, str]] = Counter()
    for name, output in zip(parts[::2], parts[1::2]):
        reasons = [''.join(groups) for groups in REASON.findall(output)]
        if not reasons and (name in skipped_whole or ANY_SKIP.search(output)):
            reasons = ['no reason was given']
        skips.update((reason, name) for reason in reasons)
    return skips


def main() -> None:
    skips: Counter[tuple[str, str]] = Counter()
    for build in sys.argv[1:]:
        skips |= skips_in(Path(build))
    names = defaultdict(list)
    for (reason, name), count in sorted(skips.items()):
        names[reason].append(f'{name}({count})')
    for reason in names:
        print(f'{reason}:')
        print(textwrap.fill(' '.join(names[reason]), 100, initial_indent='    ',
                            subsequent_indent='    ', break_on_hyphens=False))


if __name__ == '__main__':
    main()
