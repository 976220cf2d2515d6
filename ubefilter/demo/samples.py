"""The demo's mail. All of it is model-written, and each message is a clear case."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path

    @property
    def label(self) -> str:
        """What it was written as: ham or spam."""
        return self.path.name.split("-")[1]


def samples() -> list[Sample]:
    return [Sample(path) for path in sorted(Path(__file__).with_name("messages").glob("*.eml"))]
