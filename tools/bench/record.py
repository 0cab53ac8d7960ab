"""Everything that was measured, as it is saved, so that tables can be made again from it."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from running import Sample


@dataclass
class Record:
    samples: dict[str, list[Sample]] = field(default_factory=dict)  # By Entry.key.
    failures: dict[str, str] = field(default_factory=dict)  # Likewise.
    versions: dict[str, str] = field(default_factory=dict)  # By a contender's name.
    reports: dict[str, str] = field(default_factory=dict)  # Tables that need no placement.
    hardware: str = ''

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(vars(self)))

    def load(self, path: Path) -> None:
        """What the file has takes the place of what was here."""
        saved = Record(**json.loads(path.read_text()))
        for key in saved.samples.keys() | saved.failures.keys():
            self.failures.pop(key, None)
            self.samples[key] = [Sample(*sample) for sample in saved.samples.get(key, [])]
        self.failures |= saved.failures
        self.versions |= saved.versions
        self.reports |= saved.reports
        self.hardware = saved.hardware
