"""Reading UCI Spambase (Hopkins, Reeber, Forman and Suermondt) as published."""

from math import inf
from pathlib import Path

import numpy as np

from ubefilter.config.section import read_text
from ubefilter.errors import UbefilterError
from ubefilter.learners.base import Flags, Floats

ATTRIBUTES = 57


def read_spambase(path: Path) -> tuple[Floats, Flags]:
    """The attributes, and which rows are spam. `path` is spambase.data or its folder."""
    file = path / "spambase.data" if path.is_dir() else path
    rows = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if line.strip():
            try:
                rows.append(_parse(line))
            except ValueError as error:
                raise UbefilterError(
                    f"{file}, line {number}: expected {ATTRIBUTES} frequencies and a label of 0 "
                    "or 1, with commas between. Name spambase.data as published, or its folder."
                ) from error
    table = np.array(rows).reshape(-1, ATTRIBUTES + 1)
    return table[:, :-1], table[:, -1] == 1


def _parse(line: str) -> list[float]:
    *values, label = map(float, line.split(","))
    if len(values) != ATTRIBUTES or label not in (0, 1) or not all(0 <= v < inf for v in values):
        raise ValueError(line)
    return [*values, label]
