"""The shape of the sources, as docs/internals/architecture.md draws it."""

import re
import unittest
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# What each folder may include, besides its own files and the public headers.
BELOW = {
    "include": [],
    "base": [],
    "core": ["base"],
    "system": ["core", "base"],
    "providers": ["system", "core", "base"],
    "bootstrap": ["system", "core", "base"],
    "assembly": ["providers", "bootstrap", "system", "core", "base"],
    "tools/ppinfo": ["assembly", "providers", "bootstrap", "system", "core", "base"],
    "tools/pprun": ["bootstrap", "system", "core", "base"],
    "tools/json": ["core", "base"],
    "tools/ppperf": [],
    "examples": [],
}
LIBRARY = ["include", "base", "core", "system", "providers", "bootstrap", "assembly"]


def sources(*folders):
    found = [path for folder in folders for path in sorted((ROOT / folder).rglob("*"))
             if path.suffix in (".c", ".h", ".cpp")]
    assert found, folders
    return found


def name_of(path):
    return str(path.relative_to(ROOT))


def includes_of(path):
    return re.findall(r'^\s*#\s*include [<"](.+?)[>"]', path.read_text(), re.M)


def own_includes_of(path):
    """Those that are files of this project."""
    places = path.parent, ROOT, ROOT / "include"
    return [(place / name).resolve() for name in includes_of(path) for place in places
            if (place / name).is_file()]


def defined_twice(pattern):
    homes = defaultdict(list)
    for path in sources(*LIBRARY):
        for name in set(re.findall(pattern, path.read_text(), re.M)):
            homes[name].append(name_of(path))
    assert homes, pattern
    return {name: paths for name, paths in homes.items() if len(paths) > 1}


class Includes(unittest.TestCase):
    def test_a_folder_includes_only_what_lies_below_it(self):
        upwards = [f"{name_of(path)} includes {name_of(header)}"
                   for folder, below in BELOW.items() for path in sources(folder)
                   for header in own_includes_of(path)
                   if not any(header.is_relative_to(ROOT / other)
                              for other in [folder, "include", *below])]
        self.assertEqual(upwards, [])

    def test_no_header_includes_itself_through_others(self):
        graph = {name_of(path): list(map(name_of, own_includes_of(path)))
                 for path in sources(*BELOW)}
        TopologicalSorter(graph).prepare()  # Raises an error that shows the cycle.

    def test_the_core_knows_no_socket_or_clock(self):
        forbidden = r"(sys/(socket|epoll|time|timerfd|un)|time|poll|netdb|(netinet|arpa)/.*)\.h"
        self.assertEqual([f"{name_of(path)} includes {name}" for path in sources("core", "include")
                          for name in includes_of(path) if re.fullmatch(forbidden, name)], [])

    def test_only_its_providers_know_libfabric(self):
        self.assertEqual([name_of(path) for path in sources(*LIBRARY)
                          if any(name.startswith("rdma/f") for name in includes_of(path))
                          and not path.is_relative_to(ROOT / "providers/ofi")], [])


class Names(unittest.TestCase):
    """The compiler sees neither clash until one file needs both."""

    def test_no_two_types_have_one_name(self):
        self.assertEqual(defined_twice(r"\b(?:struct|union|enum) (ppi?_\w+) \{"), {})

    def test_no_two_headers_have_one_guard(self):
        self.assertEqual(defined_twice(r"^#ifndef (\w+_H)$"), {})
