import random

import pytest

from ubefilter.message.line_ends import count_pairs, with_lf


@pytest.mark.parametrize("size", [0, 1, 2, 4095, 4096, 4097, 20_000])
@pytest.mark.parametrize("pieces", [(b"\r\n", b"a", b"\n"), (b"\r", b"\n", b".")])
def test_short_and_long_texts_have_their_line_ends_counted_and_changed_alike(size, pieces):
    for seed in range(10):
        data = b"".join(random.Random(seed).choices(pieces, k=size))
        assert count_pairs(data, b"\n.") == data.count(b"\n.")
        assert with_lf(data) == data.replace(b"\r\n", b"\n")
