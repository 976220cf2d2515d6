"""Imported settings as a commented configuration file."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from ubefilter.config.policy import PolicySettings
from ubefilter.config.rules import Rule
from ubefilter.migration.spamassassin.lines import Line, is_user_file
from ubefilter.migration.spamassassin.settings import Imported

WIDTH = 100

_LISTS = {
    "allow": "From welcomelist_auth and its like: accepted when SPF or DKIM proves the sender.",
    "allow_unverified": (
        "From welcomelist_from: accepted without proof, although anyone can forge these "
        "addresses. Move to `allow` each sender that signs its mail."
    ),
    "deny": (
        "From blocklist_from. Where an allowed and a denied entry overlap, the more specific "
        "one wins; in SpamAssassin, they cancelled out."
    ),
    "exempt_recipients": (
        "Our defaults, and all_spam_to. This goes by the envelope, and not by the To header."
    ),
}
_SENDERS = "From and the envelope sender, and also covers user+tag@. Resent-From plays no part."
_DIFFERENCES = {
    "allow_unverified": f"A welcomed address is compared with {_SENDERS}",
    "deny": f"A blocked address is compared with {_SENDERS}",
}
_TRAINING = """\
# Name the site's mailboxes, and run `ubefilter retrain`. Until then, the starter model judges.
# [training]
# ham = ["/home/*/Maildir"]
# spam = ["/home/*/Maildir/.Junk"]

# In place of required_score: one good message tagged costs as much as this many spam missed.
# [costs]
# cost_ratio = 9
"""


def as_toml(imported: Imported, milter_socket: str | None = None) -> str:
    files = [f"#   {_printable(str(path))}" for path in imported.files]
    lines = ["# Imported from SpamAssassin's settings in:", *files, "", _TRAINING]
    if milter_socket:
        lines += [
            "[milter]",
            "# As in the present configuration.",
            f"listen = {_value(milter_socket)}",
            "",
        ]
    lines += _policy(imported)
    lines += [
        "[senders]",
        "# Check SPF, DKIM and DMARC, as SpamAssassin does. This asks DNS, and `allow` needs it.",
        f"verify = {_value(imported.has_dns or 'allow' in imported.lists)}",
    ]
    if imported.relays:
        lines += [
            "# From trusted_networks. Their mail is judged by the client that sent it to them.",
            *_array("relays", imported.relays),
        ]
    lines.append("")
    for line, rule in imported.rules:
        lines += [f"# {_printable(line.place)}", "[[rules]]", *_rule(rule), ""]
    lines += [f"# {text}".rstrip() for text in remarks(imported)]
    return "\n".join(lines).rstrip() + "\n"


def remarks(imported: Imported) -> Iterator[str]:
    """What was changed and what was left out, line by line."""
    for path in filter(is_user_file, imported.files):
        yield f"{_printable(str(path))} was one user's. Its settings now apply to every recipient."
        yield ""
    for applies_to, difference in _DIFFERENCES.items():
        if applies_to in imported.lists:
            yield from (*_wrapped(difference, ""), "")
    if any(field.endswith("body") for _, rule in imported.rules for field in rule.fields):
        yield from ("Where a message's MIME is broken, body rules may see other text.", "")
    if imported.notes.inexact:
        yield "Carried over, but may match differently on some mail:"
        for caveat, names in imported.notes.inexact.items():
            yield from (*_wrapped(caveat, "  "), *_wrapped(", ".join(names), " " * 6))
        yield ""
    yield from _noted("Carried over with a change", imported.notes.changed)
    yield from _noted("Not carried over", imported.notes.left_out)


def _noted(title: str, notes: dict[Line, list[str]]) -> Iterator[str]:
    if notes:
        yield f"{title}:"
        for line in sorted(notes, key=lambda line: line.order):
            yield f"  {_printable(line.place)}: {_printable(line.shown)}"
            for reason in notes[line]:
                yield from _wrapped(_printable(reason), " " * 6)
        yield ""


def _policy(imported: Imported) -> Iterator[str]:
    yield "[policy]"
    yield "# While SpamAssassin still decides, turn this on, and later run `ubefilter compare`."
    yield "# shadow = true"
    if imported.subject_tag:
        yield f"subject_tag = {_value(imported.subject_tag)}"
    if "deny" in imported.lists:
        yield "# SpamAssassin only tagged what it blocked. With this, nothing is rejected here."
        yield 'reject_action = "tag"'
    for key, comment in _LISTS.items():
        if key in imported.lists:
            entries = dict.fromkeys([*getattr(PolicySettings(), key), *imported.lists[key]])
            yield from _wrapped(comment, "# ")
            yield from _array(key, entries)
    yield ""


def _array(key: str, entries: Iterable[str]) -> list[str]:
    return [f"{key} = [", *(f"    {_value(entry)}," for entry in entries), "]"]


def _rule(rule: Rule) -> Iterator[str]:
    for key in ("name", "description", "field", "matches", "negate", "when", "action", "points"):
        if value := getattr(rule, key):
            yield f"{key} = {_value(value)}"


def _value(value: str | float | Sequence[str]) -> str:
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    # JSON's escapes are TOML's, which also wants one for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _wrapped(text: str, indent: str) -> list[str]:
    wrapper = textwrap.TextWrapper(
        WIDTH - 2, indent, indent, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text)
