"""Texts that the site often gets as good mail, such as a shop system's notices or a daily report.

Many senders share such a text, and phishing copies it. So junking one copy says nothing of the
copies that others send.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ubefilter.message.sketch import SKETCH_BYTES
from ubefilter.state.store.database import Database
from ubefilter.state.store.records import ESTABLISHED_SECONDS, Origin

NEWEST = 5000
MIN_COPIES = 3
ALIKE = 0.5
"""The share of their sketches in which texts from one template agree."""


def count_parsed(database: Database) -> int:
    return database.number("SELECT count(*) FROM (SELECT 1 FROM vectors LIMIT ?)", NEWEST)


class UsualMail:
    def __init__(self, database: Database) -> None:
        self._database = database

    def has_text_of(self, sketch: bytes, arrived: float) -> bool:
        """Only earlier mail counts, since some of a wave of spam is opened and left."""
        if not sketch:
            return False
        sketches, times = self._good_mail
        is_copy = (sketches == np.frombuffer(sketch, np.uint8)).mean(axis=1) >= ALIKE
        return bool((is_copy & (times < arrived - ESTABLISHED_SECONDS)).sum() >= MIN_COPIES)

    @cached_property
    def _good_mail(self) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
        rows = self._database.rows(
            tuple[bytes, bytes, float],
            f"""SELECT identity, sketch, coalesce(arrived, 0)
            FROM vectors CROSS JOIN messages USING (identity)
            WHERE is_spam = 0 AND origin IN ({Origin.ARCHIVE:d}, {Origin.READ:d})
                AND length(sketch) = ? ORDER BY vectors.id DESC LIMIT ?""",
            SKETCH_BYTES,
            NEWEST,
        )
        # A message has a row for each model format that has read it.
        once = {identity: (sketch, arrived) for identity, sketch, arrived in rows}.values()
        sketches = np.frombuffer(b"".join(sketch for sketch, _ in once), np.uint8)
        return sketches.reshape(-1, SKETCH_BYTES), np.array([arrived for _, arrived in once])
