"""How a message looks and hangs together, whatever it says.

Nothing here depends on hidden text or on the size of the markup, which padding would change.
"""

import re

from ubefilter.features.content import Content
from ubefilter.message.domains import registered_domain

_SHOUT = re.compile("[A-Z][A-Z ]{19}")
_NAME_WORD = re.compile("[a-z]{3,}")
_DIGIT = re.compile(r"\d")
_ADDRESS = re.compile(r"(?:\d{1,3}\.){3}(\d+)")
_HOST = re.compile(r"[\w.-]*")


def shape(content: Content) -> list[str]:
    subject, text = content.subject, content.text
    marks = {
        "capital-subject": subject.isupper(),
        "exclaimed-subject": "!" in subject,
        "non-ascii-subject": not subject.isascii(),
        "run-of-capitals": _SHOUT.search(text) is not None,
        "exclamations": "!!" in text,
    }
    return [
        *(mark for mark, present in marks.items() if present),
        f"subject-length-{_size(len(subject))}",
        f"text-length-{_size(len(text))}",
        f"link-hosts-{_size(len(content.link_hosts))}",
        *_sender(content),
    ]


def _sender(content: Content) -> list[str]:
    """Honest mail tends to use one domain throughout, and a name that goes with it."""
    first = content.origins
    if "from" not in first:
        return ["no-sender"]
    name, _, address = first["from"].lower().rpartition("<")
    mailbox, host = address.partition("@")[0], _host(address)
    home = domain(host)
    others = {
        "message-id": [_host(first.get("message-id", ""))],
        "reply-to": [_host(first.get("reply-to", ""))],
        "signature": content.signers,
        "links": content.link_hosts,
    }
    is_named = any(word in host for word in _NAME_WORD.findall(name))
    return [
        *(f"{what}-{_alignment(home, hosts)}" for what, hosts in others.items()),
        f"sender-name-{'in' if is_named else 'not-in'}-domain",
        f"sender-name-{'ascii' if name.isascii() else 'non-ascii'}",
        f"sender-mailbox-{'with' if _DIGIT.search(mailbox) else 'without'}-digits",
        f"sender-mailbox-length-{_size(len(mailbox))}",
        f"sender-host-length-{_size(len(host))}",
        f"sender-host-dots-{host.count('.')}",
        f"sender-tld-{host.rpartition('.')[2]}",
    ]


def _host(address: str) -> str:
    _, at, rest = address.rpartition("@")
    return found[0].lower() if at and (found := _HOST.match(rest)) else ""


def domain(host: str) -> str:
    """A hosting service's customers count as one, since spam changes accounts but not services."""
    if address := _ADDRESS.fullmatch(host):
        # Stored models know an IP address by this part of it.
        return host.split(".", 1 if len(address[1]) == 2 else 2)[-1]
    return registered_domain(host, private=False)


def _alignment(home: str, hosts: list[str]) -> str:
    if not any(hosts):
        return "none"
    is_home = any(host == home or host.endswith(f".{home}") for host in hosts)
    return "at-sender" if is_home else "elsewhere"


def _size(count: int) -> str:
    return f"under-{1 << count.bit_length()}"
