import struct

from benchmarks.milter_load import script

MESSAGE = b"Subject: one\n two\nTo: user@example.net\n\nbody\n"


def conversation(options, macro_requests=b""):
    writes = script(MESSAGE, struct.pack("!III", 6, 0, options) + macro_requests)
    return [(packets(write.data), write.is_answered) for write in writes]


def packets(data):
    if not data:
        return []
    end = 4 + int.from_bytes(data[:4])
    return [data[4:end], *packets(data[end:])]


def commands(options):
    return [
        (b"".join(each[:1] for each in sent if each[:1] != b"D"), is_answered)
        for sent, is_answered in conversation(options)
    ]


def test_every_command_waits_for_a_reply_by_default():
    assert commands(0) == [(bytes([code]), True) for code in b"CHMRTLLNBE"]


def test_unwanted_commands_are_left_out_and_unanswered_ones_share_a_write():
    no_helo_data_or_eoh, no_replies = 0x2 | 0x200 | 0x40, 0xFF080
    assert commands(no_helo_data_or_eoh | no_replies) == [(b"CMR", False), (b"LLBE", True)]


def test_fields_keep_their_folds_and_the_body_has_crlf():
    sent = [each for write, _ in conversation(0) for each in write]
    assert b"LSubject\0one\n two\0" in sent
    assert b"Bbody\r\n" in sent


def test_a_milter_gets_the_macros_that_it_asks_for():
    at_rcpt = conversation(0, struct.pack("!I", 3) + b"j {auth_authen}\0")[3][0]
    assert at_rcpt[0] == b"DRj\0mx.example.net\0"
