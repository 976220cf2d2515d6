"""A request's head, and the envelope that comes with it or in front of its message."""

import re
from dataclasses import dataclass, field

from ubefilter.config.patterns import plain_address
from ubefilter.message.headers import REST_OF_FIELD, header_start
from ubefilter.message.mail import Envelope, Mail

MAX_PREAMBLE_BYTES = 1024 * 1024

_VERBS = "CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL|PING|SKIP"
_FIRST_LINE = re.compile(rf"({_VERBS}) +(R?)SPAMC/(\d{{1,3}})\.(\d{{1,3}})")
_LENGTH = re.compile(r"[0-9]{1,18}")
# Exim and spamass-milter put these above their own Received, which a sender cannot get above.
_PREAMBLE = re.compile(
    rb"(?:X-Envelope-From:([^\n]*+)\n)?((?:X-Envelope-To:%s\n)++)(?=Received:)" % REST_OF_FIELD
)
# spamass-milter, which sends no mbox separator, names only the first recipient there.
_FURTHER_RECIPIENTS = re.compile(rb"Received:%s\n((?:X-Envelope-To:[^\n]*+\n)*+)" % REST_OF_FIELD)
_RECIPIENT = re.compile(r'(?:"(?:[^"\\\n]|\\.){0,256}+"|[^\s,])++')


class BadRequest(Exception):
    """Its text goes to the client, so it never quotes the request."""


@dataclass(slots=True)
class Request:
    verb: str
    version: tuple[int, int]
    is_rspamd: bool
    """Exim's `variant=rspamd`."""
    fields: dict[str, str] = field(default_factory=dict)
    """By their names in lower case."""
    recipients: list[str] = field(default_factory=list)

    @classmethod
    def from_first_line(cls, line: str) -> "Request":
        found = _FIRST_LINE.fullmatch(line)
        if not found or (found[2] and found[1] != "CHECK"):
            raise BadRequest("unknown request")
        return cls(found[1], (int(found[3]), int(found[4])), bool(found[2]))

    def add_field(self, line: str) -> None:
        name, colon, value = line.partition(":")
        if not colon:
            raise BadRequest("a header line has no colon")
        if name.lower() == "rcpt":
            self.recipients.append(value.strip())
        else:
            self.fields[name.lower()] = value.strip()

    @property
    def length(self) -> int | None:
        """None if the message runs until the client stops sending."""
        if (text := self.fields.get("content-length")) is None:
            return None
        if not _LENGTH.fullmatch(text):
            raise BadRequest("Content-length is not a number")
        return int(text)

    @property
    def is_compressed(self) -> bool:
        if self.fields.get("compress", "zlib").lower() != "zlib":
            raise BadRequest("Compress must be zlib")
        return "compress" in self.fields

    def mail(self, raw: bytes) -> Mail:
        """The message without what the client put in front of it, and all that it has told."""
        start, end = header_start(raw), MAX_PREAMBLE_BYTES
        preamble = _PREAMBLE.match(raw, start, end)
        user = self.fields.get("user", "")
        if self.is_rspamd:
            envelope = Envelope(
                client_address=plain_address(self.fields.get("ip", "")),
                sender=self.fields.get("from"),
                recipients=tuple(self.recipients),
                authenticated=bool(user),  # in this protocol, the SMTP login
                queue_id=self.fields.get("queue-id", ""),
                helo=self.fields.get("helo"),
            )
        elif preamble:
            sender, named = preamble.groups(b"<>")
            if not start and (more := _FURTHER_RECIPIENTS.match(raw, preamble.end(), end)):
                named += more[1]
            found = _RECIPIENT.findall(
                named.replace(b"X-Envelope-To:", b"").decode(errors="replace")
            )
            envelope = Envelope(None, sender.strip().decode(errors="replace"), tuple(found))
        else:
            # A bare name is the account that runs spamc, which says nothing of the recipient.
            envelope = Envelope(recipients=(user,) if "@" in user else ())
        return Mail(raw[preamble.end() :] if preamble else raw, envelope)
