import pytest

from ubefilter.message.headers import field_values, header_end, header_start, split_message


def test_fields_are_found_past_a_malformed_line_but_not_in_the_body():
    raw = b"From a 2026\nA: 1\r\nno field\r\na\0 : 2\r\n 3\r\nBa: 4\r\n\r\nA: 5"
    assert field_values(raw, b"a") == [" 1", " 2 3"]
    assert (raw[header_start(raw) :][:2], raw[header_end(raw) :]) == (b"A:", b"\r\nA: 5")


@pytest.mark.parametrize(
    ("raw", "fields", "body"),
    [
        (b"\xef\xbb\xbfFrom a\nA : 1\n 2\n\r\nb", [(b"a", b" 1\n 2")], b"b"),
        (b"A:1\nno field\nB:2\n\nb", [(b"a", b"1")], b"no field\nB:2\n\nb"),
        (b" A:1\n", [], b" A:1\n"),
        (b"\n\nA:1", [], b"\nA:1"),
    ],
)
def test_splitting_stays_as_stored_digests_need_it(raw, fields, body):
    found, offset = split_message(raw)
    assert (found, raw[offset:]) == (fields, body)
