"""The configured mailboxes and the corrections, less the mail that only our own verdict labels."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.labelled import LabelledMail, LabelledMessage
from ubefilter.message.headers import decode_value, split_message
from ubefilter.retraining.labels import Labels, key
from ubefilter.state.memory.store import read_corrections

_OUR_STATUS = re.compile(rb"\s*(Yes|No),\s+score=.*\smodel=[0-9a-f]{12}\s*", re.DOTALL)
_UNREAD_IN_MAILDIR = re.compile(r"(?:^|/)(?:new/[^/:]+|(?:new|cur)/[^/]+:2,[^S/]*)$")
_REPLY_FIELDS = (b"in-reply-to", b"references")
_REPLY_SUBJECT = re.compile(r"\s*(?:re|aw|sv|回复|答复) ?[:：]", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Item:
    """What the gate needs to know of one message."""

    key: bytes
    is_spam: bool
    arrived: float | None
    is_reply: bool
    is_learnt: bool
    """False for spam that we flagged ourselves: it tests models, but never trains one."""


def _is_reply(fields: dict[bytes, bytes]) -> bool:
    subject = decode_value(fields.get(b"subject", b"")[:400], "utf-8")
    return any(name in fields for name in _REPLY_FIELDS) or bool(_REPLY_SUBJECT.match(subject))


class SiteMail:
    """Iterate for the mail to learn from. The attributes describe the last iteration."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._mail = self._open()
        self.items: list[Item] = []
        self._unread = 0

    def _open(self) -> LabelledMail:
        settings = self._config.training
        return LabelledMail(settings.ham, settings.spam, read_corrections(self._config))

    def __iter__(self) -> Iterator[LabelledMessage]:
        self.items, self._unread = [], 0
        for message in self._mail:
            fields = dict(reversed(split_message(message.raw)[0]))
            status = not message.corrected and _OUR_STATUS.fullmatch(
                fields.get(b"x-spam-status", b"")
            )
            if status and not message.is_spam and _UNREAD_IN_MAILDIR.search(message.source):
                self._unread += 1
                continue
            # Being read shows nothing in Junk, where Sieve rules often mark all mail as read.
            is_ours = bool(status and message.is_spam and status[1] == b"Yes")
            is_learnt = not is_ours or self._config.retraining.trust_flagged
            is_reply = _is_reply(fields)
            self.items.append(
                Item(key(message.identity), message.is_spam, message.arrived, is_reply, is_learnt)
            )
            if is_learnt:
                yield message

    def only(self, keys: Container[bytes]) -> Iterator[LabelledMessage]:
        """These messages, read afresh. Any that were removed meanwhile are missing."""
        return (message for message in self._open() if key(message.identity) in keys)

    @property
    def labels(self) -> Labels:
        return {item.key: item.is_spam for item in self.items if item.is_learnt}

    @property
    def flagged(self) -> int:
        return sum(not item.is_learnt for item in self.items)

    @property
    def spam_rate(self) -> float:
        spam = sum(item.is_spam for item in self.items)
        return spam / (len(self.items) + self._unread)

    def summary(self) -> list[str]:
        *lines, _ = self._mail.summary()
        if self._unread:
            lines.append(f"left out, filtered by ubefilter and not yet read: {self._unread:,}")
        if self.flagged:
            lines.append(f"left out, flagged by ubefilter itself: {self.flagged:,}")
        return [*lines, f"using {self._count(False):,} ham and {self._count(True):,} spam"]

    def require(self, minimum: int) -> None:
        if not (self.items or self._config.training.ham or self._config.training.spam):
            raise UbefilterError(
                "there is no mail to retrain on.\n"
                "Name mailboxes as `ham` and `spam` under [training] in the configuration."
            )
        for is_spam, label, left_out in (
            (False, "ham", self._unread),
            (True, "spam", self.flagged),
        ):
            if (count := self._count(is_spam)) >= minimum:
                continue
            problem = f"retraining needs at least {minimum:,} {label}, and has {count:,}"
            if left_out:
                raise UbefilterError(
                    f"{problem}: {left_out:,} more have only ubefilter's own verdict for a label.\n"
                    f"Check them, and confirm them with `ubefilter learn --{label}`."
                )
            raise UbefilterError(
                f"{problem}.\nAdd a mailbox to `{label}` under [training] in the configuration."
            )

    def _count(self, is_spam: bool) -> int:
        return sum(item.is_learnt and item.is_spam == is_spam for item in self.items)
