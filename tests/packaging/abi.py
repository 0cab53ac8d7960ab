"""Compares a shared library's ABI with the baseline. As a program, it renews the baseline."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BASELINE = Path(__file__).with_name('libparcelport.abi')

# Only what the headers show, and nothing of the machine or the folder that it was built in.
ABIDW = ['abidw', '--drop-private-types', '--exported-interfaces-only', '--drop-undefined-syms',
         '--no-architecture', '--no-corpus-path', '--no-comp-dir-path', '--no-elf-needed',
         '--no-show-locs', '--short-locs', '--no-parameter-names', '--type-id-style', 'hash']


def describe(library, include):
    text = subprocess.run([*ABIDW, '--headers-dir', include, library], check=True, text=True,
                          stdout=subprocess.PIPE).stdout
    # abidiff would pass any change to such a function.
    untyped = set(re.findall(r"<elf-symbol name='(\w+)'", text))
    untyped -= set(re.findall(r"elf-symbol-id='(\w+)", text))
    if untyped:
        raise ValueError(f'{library} has no debug information on {", ".join(sorted(untyped))}')
    return text


def differences(description):
    """abidiff's report, or nothing. Additions count: the baseline guards only what it has."""
    with tempfile.NamedTemporaryFile('w') as file:
        file.write(description)
        file.flush()
        result = subprocess.run(['abidiff', '--no-default-suppression', '--harmless', BASELINE,
                                 file.name], text=True, stdout=subprocess.PIPE)
    if result.returncode & 3:  # Its bits for an error of its own.
        result.check_returncode()
    return result.stdout if result.returncode else ''


def renew(library):
    description = describe(library, SOURCE / 'include')
    report = differences(description) if BASELINE.exists() else 'There was no baseline.'
    print(report or 'The ABI is that of the baseline.')
    if report:
        BASELINE.write_text(description)
        print(f'Wrote {BASELINE.relative_to(SOURCE)}.')


if __name__ == '__main__':
    renew(sys.argv[1])
