"""How a text is cut into passages, which model format 2 fixes."""

import numpy as np

from ubefilter.features.passages import PASSAGE_TOKENS, cut


def test_passages_overlap_by_half_and_the_last_ends_with_the_text():
    for tokens in range(5 * PASSAGE_TOKENS):
        values = list(range(2 * tokens - 1))
        length = min(tokens, PASSAGE_TOKENS)
        starts = [*range(0, tokens - length, PASSAGE_TOKENS // 2), tokens - length]
        expected = [values[2 * start : 2 * (start + length) - 1] for start in starts]
        assert cut(np.array(values, np.uint32)).tolist() == expected, tokens
