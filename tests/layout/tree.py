"""The library's and the tools' files, and which of them use which."""

import os
import re
import subprocess
from collections import defaultdict
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ("include", "base", "core", "system", "providers", "bootstrap", "assembly")


def sources(*folders):
    """Paths relative to the root, as text."""
    found = [str(path.relative_to(ROOT))
             for folder in folders for path in sorted((ROOT / folder).rglob("*"))
             if path.suffix in (".c", ".h", ".cpp")]
    assert found, folders
    return found


@cache
def text_of(source):
    return (ROOT / source).read_text()


@cache
def code_of(source):
    return re.sub(r'"(?:\\.|[^"\\\n])*"|/\*.*?\*/', " ", text_of(source), flags=re.S)


def includes_of(source):
    return re.findall(r'^\s*#\s*include [<"](.+?)[>"]', text_of(source), re.M)


@cache
def include_graph():
    """For each source, the project's own headers that it includes."""
    return {source: {os.path.relpath(place / name, ROOT) for name in includes_of(source)
                     for place in ((ROOT / source).parent, ROOT, ROOT / "include")
                     if (place / name).is_file()}
            for source in sources(*LIBRARY, "tools", "examples", "bindings")}


@cache
def symbol_graph():
    """For each C file of the library, the others whose functions or variables it links to."""
    objects = Path(os.environ["LIBRARY_OBJECTS"]).read_text().split("\n")
    command = ["nm", "--print-file-name", "--extern-only", "--portability", *objects]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    homes, needs = {}, defaultdict(set)
    for source, name, kind in re.findall(r"\.dir/(?:\./)?(.+)\.o: (\S+) (\S)", listing):
        if kind == "U":
            needs[source].add(name)
        else:
            homes[name] = source
    assert len(set(homes.values())) == len(objects)
    return {source: {homes[name] for name in names if name in homes}
            for source, names in needs.items()}


def cycles(graph):
    """The strongly connected components that have more than one node."""
    def reachable(start):
        seen, stack = set(), [start]
        while stack:
            fresh = graph.get(stack.pop(), set()) - seen
            seen |= fresh
            stack += fresh
        return seen

    reach = {node: reachable(node) for node in graph}
    components = {frozenset(other for other in reach[node] if node in reach.get(other, ()))
                  for node in graph}
    return sorted(sorted(component) for component in components if len(component) > 1)
