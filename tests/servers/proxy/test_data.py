import itertools
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from ubefilter.servers.proxy.data import DataReader, on_the_wire

awkward = st.lists(st.sampled_from([b"\r", b"\n", b"\r\n", b".", b"\r\n.", b"a", b"\0", b"\xff"]))
anything = awkward.map(b"".join)
lines = st.lists(st.text(".a \0\xff", max_size=4)).map(
    lambda texts: b"".join(text.encode("latin-1") + b"\r\n" for text in texts)
)
cuts = st.lists(st.integers(0, 60))


def pieces(data, cuts):
    edges = [0, *sorted(cuts), None]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


def read(blocks):
    """The message, and what is left for the command loop."""
    reader, message, blocks = DataReader(), b"", iter(blocks)
    while reader.rest is None:
        message += reader.feed(next(blocks))
    return message, reader.rest + b"".join(blocks)


@settings(max_examples=300)
@given(lines, cuts, anything)
@example(b"", [], b"QUIT\r\n")
def test_a_well_formed_message_and_the_commands_after_it_come_out_exactly(message, cuts, after):
    stuffed = b"".join(b"." * line.startswith(b".") + line for line in message.splitlines(True))
    assert read(pieces(stuffed + b".\r\n" + after, cuts)) == (message, after)


@settings(max_examples=500)
@given(anything, cuts)
def test_how_the_network_cuts_the_data_makes_no_difference(data, cuts):
    data += b"\r\n.\r\n"
    assert read(pieces(data, cuts)) == read([data]) == read(bytes([byte]) for byte in data)


@settings(max_examples=500)
@given(anything)
def test_only_the_first_crlf_dot_crlf_ends_a_message(data):
    data += b"\r\n.\r\n"
    message, rest = read([data])
    text, _, after = (b"\r\n" + data).partition(b"\r\n.\r\n")
    assert rest == after
    assert message.translate(None, b".\r\n") == text.translate(None, b".\r\n")


@settings(max_examples=500)
@given(anything, cuts)
def test_no_downstream_however_lax_can_see_an_early_end(data, cuts):
    message, _ = read([data + b"\r\n.\r\n"])
    wire = b"".join(on_the_wire(pieces(message, cuts)))
    assert not re.search(rb"\r(?!\n)|(?<!\r)\n", wire)
    assert re.split(rb"[\r\n]+", wire).count(b".") == 1
    assert read([wire]) == (message, b"")


def test_a_client_with_lf_line_ends_gets_its_message_through_as_meant():
    assert read([b"a: b\n\n..dot\nend\r\n.\r\n"]) == (b"a: b\r\n\r\n.dot\r\nend\r\n", b"")


def test_a_doubled_cr_does_not_end_the_header():
    assert read([b"a: b\r\r\nc: d\r\r\n.\r\n"]) == (b"a: b\r\nc: d\r\n", b"")
