"""Links that a security gateway rewrote, put back to where they lead."""

import re
from urllib.parse import unquote

MAX_REWRITTEN = 2000
"""In one message. Later ones stay as they are."""
MAX_GATEWAYS = 3
"""That one link has passed through."""

_URL_CHAR = r"[!\#-;=?-~]"
"""Printable ASCII but for the quote and the angle brackets."""
_GATEWAY_NAME = "safelink|urldefense|protect|clicktime|secure-web|urlsand|linkscan"
# A gateway is known by a word in its name, or by a link that is nothing but "go to this URL".
_REWRITTEN = re.compile(
    rf"""https?://(?=[\w.-]{{1,100}}+/)
    (?: (?>[\w.-]*?(?:{_GATEWAY_NAME}))[\w.-]*+/(?:[\w./?=&%~-]{{0,400}}?[/=_])??
      | [\w.-]++/(?:v\d/url|url)?\?(?:url|u|a|q)=(?=https?[%-]3[Aa]) )
    (https?(?::|[%-]3[Aa]){_URL_CHAR}{{0,4000}}+)""",
    re.VERBOSE | re.ASCII,
)
_INNER_LINK = re.compile("http(?<=[/=_]http)")
_PROOFPOINT = str.maketrans("-_", "%/")


def unwrap_links(text: str, originals: list[str]) -> str:
    """The text with each rewritten link replaced by its target. Adds the links to `originals`."""

    if not text or not _INNER_LINK.search(text):
        return text

    def target(link: re.Match[str]) -> str:
        originals.append(link[0])
        return _target(link[1])

    for _ in range(MAX_GATEWAYS):
        before = len(originals)
        if before < MAX_REWRITTEN:
            text = _REWRITTEN.sub(target, text, MAX_REWRITTEN - before)
        if len(originals) == before:
            break
    return text


def _target(rest: str) -> str:
    # The full stop or bracket after a link belongs to the sentence.
    link = rest.rstrip(".,;:!?)]")
    after = rest[len(link) :]
    if link.startswith(("http:", "https:")):
        # Proofpoint's third form and Check Point's set the link between underscores.
        return link.partition("__")[0] + after.removeprefix(";")
    encoded = link.partition("&")[0]
    if encoded.startswith(("http-", "https-")):
        encoded = encoded.translate(_PROOFPOINT)
    return unquote(encoded) + after
