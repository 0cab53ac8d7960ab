"""Puts tables into a Markdown page, each between `<!-- NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path


def replace_tables(path: Path, tables: dict[str, str]) -> None:
    text = path.read_text()
    for name, table in tables.items():
        place = re.search(f'<!-- {name} -->\n(.*?)<!-- end -->', text, re.DOTALL)
        if not place:
            raise ValueError(f'{path} has no <!-- {name} --> with an <!-- end --> after it')
        # Padding helps in a terminal, but would make every line of a table change with one cell.
        table = re.sub(r'(?<=\| )-+(?= \|)', '---', re.sub(r' +\|', ' |', table))
        text = f'{text[:place.start(1)]}\n{table}\n\n{text[place.end(1):]}'
    path.write_text(text)
