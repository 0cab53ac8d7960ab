"""Runs observed jobs, and reads a trace by the rules of Perfetto's importer."""

import json
import os
import re
from collections import defaultdict
from types import SimpleNamespace

from pprun.support import PprunTest

OBSERVED = os.environ["OBSERVED"]
STUCK = os.environ["STUCK"]
CONFORMANCE = os.environ["CONFORMANCE"]


def stats_of(errors):
    """By rank and name."""
    stats = defaultdict(dict)
    for rank, words in re.findall(r"^parcelport\[(\d+)]: stats: (.*)", errors, re.M):
        for name, value in (word.split("=") for word in words.split()):
            stats[int(rank)][name] = float(value[:-1]) if value.endswith("%") else int(value)
    return stats


class Trace:
    """Perfetto takes the events in the order of their times. It ties each end of an arrow to the
    innermost open slice of its thread, and drops an arrow that ends before it has started."""

    def __init__(self, text):
        events = json.loads(text.decode())["traceEvents"]
        self.processes = {each["pid"]: each["args"]["name"] for each in events if each["ph"] == "M"}
        self.slices, self.arrows, self.dropped = [], [], []
        self.unended = {}
        stacks = defaultdict(list)
        for event in sorted((each for each in events if each["ph"] != "M"), key=lambda e: e["ts"]):
            self._take(event, stacks[event["pid"], event["tid"]])
        self.open = [each for stack in stacks.values() for each in stack]

    def _take(self, event, stack):
        if event["ph"] == "B":
            stack.append(SimpleNamespace(name=event["name"], category=event["cat"],
                                         time=event["ts"], rank=event["pid"], args=event["args"]))
            self.slices.append(stack[-1])
        elif event["ph"] == "E":
            stack.pop()
        else:
            key = event["cat"], event["name"], int(event["id"], 16)
            if event["ph"] == "s":
                assert key not in self.unended, event
                self.unended[key] = stack[-1]
            elif key in self.unended and (event["ph"], event["bp"]) == ("f", "e"):
                self.arrows.append((self.unended.pop(key), stack[-1]))
            else:
                self.dropped.append(event)

    def names(self, category, rank=None):
        return [each.name for each in self.slices
                if each.category == category and rank in (None, each.rank)]


class ObservingTest(PprunTest):
    def observe(self, *steps, ranks=2, status=0, through=(), **settings):
        """Returns what the job printed to stdout and to stderr."""
        env = {f"PP_{key.upper()}": str(value) for key, value in settings.items()}
        result = self.pprun(f"-n{ranks}", *through, OBSERVED, *steps, env=env, status=status)
        return os.fsdecode(result.stdout), os.fsdecode(result.stderr)

    def merged(self, folder="trace"):
        return Trace(self.output("--merge-trace", folder))

    def assert_arrows_are_right(self, trace):
        """Each send has an arrow, and its two ends tell of the same parcel."""
        self.assertEqual((trace.dropped, trace.unended, trace.open), ([], {}, []))
        for start, end in trace.arrows:
            self.assertEqual(
                (start.rank, start.args["to"], start.args["lane"], start.args["bytes"]),
                (end.args["from"], end.rank, end.args["lane"], end.args["bytes"]))
            action = start.name.partition(" ")[2]
            if action in ("reply", "refusal"):
                self.assertRegex(end.name, "^on_reply ")
            else:
                self.assertIn(end.name, (action, f"drop {action}"))

    def assert_stuck(self, *jobs):
        """Each job is pprun's arguments, and a pattern for each line after the first. A loaded
        machine may not get the ranks stuck in time, so a job that says otherwise gets longer."""
        for timeout in ("1s", "5s", "25s"):
            started = [(job, self.start("--timeout", timeout, "--bind=none", *job[0]))
                       for job in jobs]
            jobs = []
            for job, process in started:
                said = os.fsdecode(self.finish(process, 124).stderr)
                lines = [f"the job timed out after {timeout}", *job[1]]
                if not re.fullmatch("".join(f"pprun: {line}\n" for line in lines), said):
                    jobs.append(job)
                    complaint = "\n".join([f"{job[0]} said", said, "and not", *lines])
        if jobs:
            self.fail(complaint)
