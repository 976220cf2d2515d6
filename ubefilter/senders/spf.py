"""SPF (RFC 7208), by pyspf through our resolver."""

from typing import Any

import spf

from ubefilter.senders.resolver import DnsFailure, Session

# pyspf's patterns take quadratic time in a term. A domain has at most 253 characters.
MAX_TERM_BYTES = 512
MAX_RECORD_BYTES = 8192


def check_spf(client: str, sender: str, helo: str, session: Session) -> tuple[str, str]:
    """The result, such as "pass" or "temperror", and its explanation."""
    query = _Query(client, sender, helo)
    query.session = session
    result, _, explanation = query.check()
    return result, explanation


class _Query(spf.query):  # type: ignore[misc]
    session: Session

    def dns(self, name: str, qtype: str, ignore_void: bool = False) -> list[Any]:
        try:
            records = self.session.get(name, qtype)
        except DnsFailure as error:
            raise spf.TempError(str(error)) from error
        # RFC 7208, section 4.6.4.
        if not records and not ignore_void:
            self.void_lookups += 1
            if self.void_lookups > spf.MAX_VOID_LOOKUPS:
                raise spf.PermError("too many look-ups found nothing")
        return [[record] for record in records] if qtype == "TXT" else list(records)

    def dns_spf(self, domain: str) -> str | None:
        record: str | None = super().dns_spf(domain)
        if record and (
            len(record) > MAX_RECORD_BYTES or max(map(len, record.split())) > MAX_TERM_BYTES
        ):
            raise spf.PermError("the record is too long")
        return record
