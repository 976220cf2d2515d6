"""The mail that both filters judged, and what its users then did with it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.named import LabelledPaths
from ubefilter.mailboxes.owners import owner_of
from ubefilter.mailboxes.tally import Tally
from ubefilter.message.forwarded import reported_original
from ubefilter.message.headers import decode_value, field_values
from ubefilter.policy.headers import recorded_verdict
from ubefilter.state.store.store import Correction

MAX_SUBJECT_CHARS = 80
NOT_FILED_SHARE, NOT_FILED_COUNT = 0.8, 20
"""If this much of the old filter's spam is outside Junk, it was never filed, not rescued."""

_SCORE = re.compile(r"\b(?:score|hits)=(-?\d{1,6}(?:\.\d{1,6})?)")


@dataclass(frozen=True, slots=True)
class Delivery:
    source: str
    subject: str
    old_flagged: bool
    old_score: float | None
    our_flagged: bool
    our_score: float
    is_spam: bool | None
    """As a user showed, by a move or a correction. None if the message lies where it was put."""
    is_corrected: bool = False
    has_old_verdict: bool = True
    saw_report: bool = False
    """We came after SpamAssassin had wrapped the message, and so judged its report."""


@dataclass(frozen=True, slots=True)
class Deliveries:
    messages: list[Delivery]
    without_shadow: int
    warnings: list[str]
    spans_domains: bool = False
    """The mailboxes are of several customers, so a page that is passed on must quote none."""


def read_deliveries(
    paths: LabelledPaths, corrections: Iterable[Correction], tally: Tally
) -> Deliveries:
    """Each message counts once. Of its copies, one that a user moved counts before the others."""
    found: dict[bytes, Delivery] = {}
    without_shadow, folders = 0, set()
    for is_junk in (False, True):
        for named in paths.paths(is_junk):
            for message in paths.read(named, tally, unwrap=False):
                folders.add((message.source.rpartition("/")[0], named.pattern))
                original = reported_original(message.raw)
                if (each := _delivery(message.source, message.raw, original)) is None:
                    without_shadow += 1
                    continue
                if is_junk != each.old_flagged:
                    each = replace(each, is_spam=is_junk)
                if (key := identity(original)) not in found or found[key].is_spam is None:
                    found[key] = each
    for correction in corrections:
        key, raw = correction.identity, correction.raw
        each = found.get(key) or _delivery(f"correction:{key.hex()[:12]}", raw, raw)
        # A correction is stored without SpamAssassin's report, and so may have lost its verdict.
        if each and (key in found or each.has_old_verdict):
            found[key] = replace(each, is_spam=correction.is_spam, is_corrected=True)
    domains = {owner_of(*each).partition("@")[2] for each in folders} - {""}
    return replace(_checked(list(found.values()), without_shadow), spans_domains=len(domains) > 1)


def _delivery(source: str, raw: bytes, original: bytes) -> Delivery | None:
    inner = recorded_verdict(original)
    ours = inner if original is raw else recorded_verdict(raw) or inner
    if ours is None or not ours.shadow:
        return None
    status, flag, plain = (
        "".join(field_values(raw, name)[:1]).strip().lower()
        for name in (b"x-spam-status", b"x-spam-flag", b"x-spam")
    )
    # The filter writes a status on good mail too, so a flag beside it may be the sender's own.
    answer = next((each for each in (status, flag, plain) if each.startswith(("yes", "no"))), "")
    score = _SCORE.search(status)
    subject = "".join(field_values(original, b"subject")[:1])[: 20 * MAX_SUBJECT_CHARS]
    return Delivery(
        source,
        " ".join(decode_value(subject.encode(), "utf-8").split())[:MAX_SUBJECT_CHARS],
        old_flagged=answer.startswith("yes"),
        old_score=float(score[1]) if score else None,
        our_flagged=ours.is_spam,
        our_score=ours.score,
        is_spam=None,
        has_old_verdict=bool(answer),
        saw_report=ours != inner,
    )


def _checked(messages: list[Delivery], without_shadow: int) -> Deliveries:
    if not messages:
        raise UbefilterError(
            f"none of the {without_shadow:,} messages has a shadow verdict (X-Ubefilter-Status).\n"
            "Set shadow = true under [policy], and let mail arrive for a week or two."
        )
    if not any(each.has_old_verdict for each in messages):
        raise UbefilterError(
            f"none of the {len(messages):,} messages with a shadow verdict has the old filter's "
            "X-Spam-Status or X-Spam-Flag.\nCheck that it still runs, and that --spam or "
            "[training] names the Junk folders."
        )
    warnings = []
    flagged = [each for each in messages if each.old_flagged and not each.is_corrected]
    outside = sum(each.is_spam is False for each in flagged)
    if outside >= max(NOT_FILED_COUNT, NOT_FILED_SHARE * len(flagged)):
        warnings.append(
            f"Of the {len(flagged):,} messages that the old filter tagged, {outside:,} are not in "
            "Junk. It seems that nothing files them there, so they do not count as moved."
        )
        messages = [
            replace(each, is_spam=None) if each.old_flagged and not each.is_corrected else each
            for each in messages
        ]
    if wrapped := sum(each.saw_report for each in messages):
        warnings.append(
            f"ubefilter judged SpamAssassin's report in place of the message ({wrapped:,} in all). "
            "Put ubefilter before SpamAssassin, or set report_safe 0 there."
        )
    if unmarked := sum(not each.has_old_verdict for each in messages):
        warnings.append(
            f"Mail without the old filter's verdict counts as passed by it ({unmarked:,} in all)."
        )
    return Deliveries(messages, without_shadow, warnings)
