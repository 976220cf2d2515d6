"""Our own check of the From domain: SPF and DKIM, put together as DMARC (RFC 7489) does.

Only an identity that aligns with From can prove it, so no other costs a query or a hash.
"""

from collections.abc import Iterator

from ubefilter.config.patterns import canonical_domain, parse_client, split_address
from ubefilter.message.domains import registered_domain
from ubefilter.message.mail import Mail
from ubefilter.senders.dkim import SignedMessage
from ubefilter.senders.proof import Outcome, Proof, Result, is_aligned, is_internal
from ubefilter.senders.resolver import DnsFailure, Session
from ubefilter.senders.spf import check_spf

MAX_SENDER_LENGTH = 320


def verify(mail: Mail, domain: str, session: Session) -> Proof:
    """Whether the message is from `domain`, which is that of its From address."""
    results = []
    try:
        for result in _results(mail, domain, session):
            if result.result == "pass" and _is_close_enough(result, domain, session):
                return Proof(Outcome.PASS, str(result))
            results.append(result)
        found = ", ".join(map(str, results))
        if any(each.result in ("temperror", "unchecked") for each in results):
            return Proof(Outcome.UNKNOWN, found)
        if _policy(domain, session) is None:
            return Proof(Outcome.NONE, found)
        return Proof(Outcome.FAIL, f"dmarc=fail for {domain}: {found}")
    except DnsFailure as error:
        return Proof(Outcome.UNKNOWN, str(error))


def _results(mail: Mail, domain: str, session: Session) -> Iterator[Result]:
    message = SignedMessage(mail.raw, mail.envelope.truncated)
    signatures = message.signatures(lambda signer: is_aligned(signer, domain))
    for signature in signatures:
        session.start(signature.key_name, "TXT")
    # The domain's own signature seldom fails, and when it passes, the policy is not needed.
    if all(signature.domain != domain for signature in signatures):
        for name in _policy_names(domain):
            session.start(name, "TXT")
    yield _spf(mail, domain, session)
    for signature in signatures:
        result, reason = message.verify(signature, session)
        yield Result("dkim", result, signature.domain, reason)
    if not message.is_read:
        yield Result("dkim", "unchecked", domain, "the header is too large")
    elif not signatures:
        yield Result("dkim", "none", domain)


def _spf(mail: Mail, domain: str, session: Session) -> Result:
    envelope = mail.envelope
    client, helo = parse_client(envelope.client_address), envelope.helo or ""
    sender = (envelope.sender or "").strip("<> ")[-MAX_SENDER_LENGTH:]
    if client is None or envelope.sender is None or not (sender or helo):
        return Result("spf", "unchecked", "", "the client or the envelope sender is not known")
    checked = split_address(sender)[1] if sender else canonical_domain(helo)
    result, reason = "unaligned", ""
    if is_aligned(checked, domain):
        address = f"{sender.rpartition('@')[0]}@{checked}" if sender else ""
        result, reason = check_spf(str(client), address, helo if sender else checked, session)
    if result != "pass" and is_internal(client):
        # A relay of the site's own hides the client that SPF is about.
        return Result("spf", "unchecked", checked, f"the client {client} is internal")
    return Result("spf", result, checked, reason if result.endswith("error") else "")


def _is_close_enough(result: Result, domain: str, session: Session) -> bool:
    """A domain may ask for strict alignment, under which its subdomains cannot speak for it."""
    if result.domain == domain:
        return True
    return (_policy(domain, session) or {}).get(f"a{result.method}") != "s"


def _policy_names(domain: str) -> list[str]:
    return [f"_dmarc.{name}" for name in dict.fromkeys([domain, registered_domain(domain)])]


def _policy(domain: str, session: Session) -> dict[str, str] | None:
    """The tags of the domain's DMARC record, found as in section 6.6.3."""
    for name in _policy_names(domain):
        texts = ("".join(text.decode("latin-1").split()) for text in session.get(name, "TXT"))
        if records := [text for text in texts if f"{text};".startswith("v=DMARC1;")]:
            tags = dict(tag.partition("=")[::2] for tag in records[0].lower().split(";"))
            is_valid = tags.get("p") in ("none", "quarantine", "reject") or "rua" in tags
            return tags if is_valid and len(records) == 1 else None
    return None
