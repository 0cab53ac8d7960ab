"""The layers of the sources, as architecture.md draws them: by includes and by linked symbols."""

import re
import unittest
from collections import defaultdict
from os.path import dirname

from tree import (LIBRARY, code_of, cycles, include_graph, includes_of, sources, symbol_graph,
                  text_of)

# The providers' folders. Each may use the `common` beside it, and no other provider.
PROVIDERS = [dirname(source) for source in sources("providers")
             if re.search(r"^const struct ppi_provider \w+ =", text_of(source), re.M)]

# What each layer may use directly. It may also use whatever those layers may. A layer includes its
# subfolders, unless one has a row of its own.
USES = {
    "include": [],
    "base": ["include"],
    "core/interfaces": ["base"],
    "core/state": ["core/interfaces"],
    "core/link": ["core/state"],
    "core/parcels": ["core/link"],
    "core/calls": ["core/parcels"],
    "core/memory": ["core/parcels"],
    "core/collectives": ["core/parcels"],
    "core/engine": ["core/calls", "core/memory", "core/collectives"],
    "system": ["base"],
    "system/net": ["system"],
    "providers/selection": ["system"],
    "providers/common": ["providers/selection", "system/net", "core/interfaces"],
    "providers/ofi/common": ["providers/common"],
    **{folder: [dirname(folder) + "/common"] for folder in PROVIDERS},
    "providers": PROVIDERS,
    "bootstrap": ["system/net", "core/interfaces"],
    "assembly": ["core/engine", "providers", "bootstrap"],
    "tools/json": ["base"],
    "tools/ppinfo": ["assembly", "tools/json"],
    "tools/pprun": ["bootstrap", "core/state", "tools/json"],
    "tools/ppperf": ["include", "tools/json"],
    "tools/bench": ["include"],
    "examples": ["include"],
    "bindings": ["include"],
}
LONGEST_CYCLE = 8


def layer_of(source):
    return max((layer for layer in USES if source.startswith(layer + "/")), key=len)


def usable_from(layer):
    return {layer}.union(*map(usable_from, USES[layer]))


def uses():
    return [(source, used) for graph in (include_graph(), symbol_graph())
            for source in graph for used in graph[source]]


class Layers(unittest.TestCase):
    maxDiff = None

    def test_a_file_uses_only_its_own_layer_and_those_below(self):
        self.assertEqual([f"{source} uses {used}" for source, used in uses()
                          if layer_of(used) not in usable_from(layer_of(source))], [])

    def test_no_folder_uses_itself_through_others(self):
        graph = defaultdict(set)
        for source, used in uses():
            graph[dirname(source)].add(dirname(used))
        self.assertEqual(cycles(graph), [])

    def test_no_header_includes_itself_through_others(self):
        self.assertEqual(cycles(include_graph()), [])

    def test_a_call_cycle_has_few_files(self):
        self.assertEqual([files for files in cycles(symbol_graph()) if len(files) > LONGEST_CYCLE],
                         [])

    def test_the_core_knows_no_socket_or_clock(self):
        forbidden = r"(sys/(socket|epoll|time|timerfd|un)|time|poll|netdb|(netinet|arpa)/.*)\.h"
        self.assertEqual([f"{source} includes {name}"
                          for source in sources("include", "base", "core")
                          for name in includes_of(source) if re.fullmatch(forbidden, name)], [])

    def test_no_timeout_depends_on_the_wall_clock(self):
        uses = r"(sem_timedwait|pthread_\w+_timed\w+|gettimeofday)\(|CLOCK_REALTIME"
        self.assertEqual([source for source in sources(*LIBRARY, "tools/pprun", "tools/ppinfo")
                          if re.search(uses, text_of(source))],
                         ["assembly/start.c"])  # It stamps a trace with the date.

    def test_only_its_providers_know_libfabric(self):
        self.assertEqual([source for source in sources(*LIBRARY)
                          if any(name.startswith("rdma/f") for name in includes_of(source))
                          and not source.startswith("providers/ofi/")], [])

    def test_the_search_for_cycles_finds_each_and_no_more(self):
        graph = {1: {2}, 2: {3}, 3: {1, 4}, 4: {5}, 5: {4, 6}, 7: {1, 7}}
        self.assertEqual(cycles(graph), [[1, 2, 3], [4, 5]])


class Records(unittest.TestCase):
    """A struct whose comment ends with "Owner: PATH, PATH." has members for those files alone."""
    maxDiff = None

    def test_only_its_owner_touches_the_members_of_a_record(self):
        state = "".join(map(text_of, sources("core/state")))
        owned = re.findall(r"Owner: ([^*]+)\. \*/\nstruct (\w+) \{(.*?)^\};", state, re.S | re.M)
        self.assertEqual(len(owned), state.count("Owner:"))
        self.assertLessEqual({"ppi_outbox", "ppi_credits", "ppi_inbox", "ppi_routes"},
                             {record for _, record, _ in owned})
        intrusions, everyone = [], sources("core", "assembly")
        for owners, record, body in owned:
            members = "|".join(re.findall(r"(\w+)(?:\[\w+\])?[,;]", re.sub(r"/\*.*?\*/", "", body)))
            embedded = re.findall(rf"struct {record} \*?(\w+)", state)
            for source in everyone:
                if source.startswith(tuple(owners.split(", "))):
                    continue
                code = code_of(source)
                names = "|".join(embedded + re.findall(rf"struct {record} \*?(\w+)", code))
                intrusions += [f"{source} touches {found} of struct {record}" for found in
                               re.findall(rf"\b(?:{names})(?:\.|->)(?:{members})\b", code)]
        self.assertEqual(intrusions, [])


def defined_twice(pattern):
    homes = defaultdict(list)
    for source in sources(*LIBRARY):
        for name in set(re.findall(pattern, text_of(source), re.M)):
            homes[name].append(source)
    assert homes, pattern
    return {name: paths for name, paths in homes.items() if len(paths) > 1}


class Names(unittest.TestCase):
    """The compiler does not see such a clash until one file needs both types."""

    def test_no_two_types_have_one_name(self):
        self.assertEqual(defined_twice(r"\b(?:struct|union|enum) (ppi?_\w+) \{"), {})
