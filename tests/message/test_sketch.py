import sys

from ubefilter.message.pages import Page
from ubefilter.message.sketch import sketch

TEXT = "Your parcel number {} waits at our depot, and will go back to its sender on Friday."


def test_numbers_in_any_script_and_the_tails_of_links_leave_a_sketch_as_it_is():
    digits = (each for each in map(chr, range(sys.maxunicode)) if each.isdecimal())
    sketches = {sketch("", [Page(TEXT.format(each))]) for each in [*digits, "/a?b=1", "@a"]}
    assert len(sketches) == 1
    assert sketch("", [Page(TEXT.format("nine"))]) not in sketches
