"""Every trait of model format 3.

A model stores weights by their order, so a new trait goes last in TRAITS. Models that were trained
without it give it no weight.
"""

from collections.abc import Sequence
from typing import NamedTuple

Found = dict[str, str]
"""The names of a message's traits, each with what its sentence is filled in with."""


class Trait(NamedTuple):
    name: str
    part: str
    """The part of the score that it belongs to."""
    prior: float
    """Its weight in log odds before any mail is seen. Learning never changes the sign."""
    sentence: str


# A phrase proves no purpose, so a sentence says only what the phrase is typical of.
_TOPICS = {
    "greeting": (1, "letters to nobody in particular"),
    "threat": (1, "threats"),
    "verify": (1, "requests to confirm details"),
    "mailbox": (0.5, "notices about a mail account"),
    "urgency": (0.5, "urgent demands"),
    "prize": (1, "promises of a prize"),
    "fortune": (1, "offers of money"),
    "payment": (0.7, "requests for payment"),
    "contact": (0.5, "requests for a reply"),
    "crypto": (0.5, "cryptocurrency or gambling"),
    "cure": (0.5, "offers of a cure"),
    "sex": (1, "offers of dating or sex"),
    "pitch": (0.5, "sales pitches"),
    "parcel": (0.5, "notices about a parcel"),
    "click": (0.5, "calls to click"),
    "reassurance": (-0.5, "notices that need no action"),
    "footer": (-0.3, "a newsletter's footer"),
    "receipt": (-0.3, "receipts"),
    "conversation": (-0.3, "conversations"),
}
_BY_PART = {
    "sender": (
        ("from-famous", -0.7, "Its address is at {}, which is very well known."),
        ("from-known", -0.3, "Its address is at {}, which is well known."),
        ("from-free-mail", 0.3, "It comes from a free mailbox."),
        ("from-school", 0.3, "It comes from a school's or a university's domain."),
        ("from-hosting", 1.5, "It comes from a name under {}, where anyone can have one."),
        ("from-unknown", 0.5, "It comes from {}, a domain that few know."),
        ("from-abused", 2, "It comes from {}, a domain of a kind that spam favours."),
        ("from-unproven", 0.5, "Nothing proves that it comes from {}."),
        ("from-malformed", 2, "Its From field holds no proper address."),
        ("from-mail-system", -1, "It calls itself a mail system, as bounces do."),
        ("brand-in-name", 3, "It calls itself {}."),
        ("company-in-name", 1, "It calls itself {}."),
        ("brand-in-domain", 2, "Its domain borrows the name {}."),
        ("domain-like-recipient", 6, "Its domain, {}."),
        ("domain-like-correspondent", 6, "Its domain, {}, looks like one that this site knows."),
        ("name-of-correspondent", 6, "It bears a correspondent's name, but not the usual address."),
        ("name-of-recipient", 2, "It calls itself {}, but comes from another domain."),
        ("domain-in-name", 1, "Its sender's name says {}, but its address does not."),
        ("name-in-domain", -0.5, "Its sender's name shows in its domain."),
        ("name-in-obscure-domain", -0.5, "Its sender's name shows in its domain."),
        ("name-in-mailbox", -0.5, "Its sender's name shows before the @."),
        ("name-not-in-domain", 0.5, "Its sender's name does not show in {}."),
        ("name-not-in-obscure-domain", 1, "Its sender's name does not show in {}."),
        ("name-not-in-mailbox", 0.5, "Its sender's name does not show before the @."),
        ("name-of-role", 0.5, 'Its sender calls itself by the stock word "{}".'),
        ("name-with-title", 0.5, "Its sender's name starts with a title."),
        ("name-in-capitals", 0.5, "Its sender's name is in capitals."),
        ("name-with-symbols", 1, "Its sender's name holds symbols."),
        ("name-disguised", 2, "Its sender's name is written in look-alike letters."),
        ("mailbox-is-name", 0.5, "Its address starts with exactly its sender's name."),
        ("mailbox-with-digits", 0.3, "Its sender's address holds digits."),
        ("mailbox-random", 1, "Its address is long, or has an odd run of letters or digits."),
        ("domain-with-digits", 0.5, "Its domain holds digits."),
        ("domain-random", 1, "Its domain has an odd run of letters or digits."),
        ("reply-to-free-mail", 1.5, "Replies go to a free mailbox, and not to its sender."),
    ),
    "headers": (
        ("to-undisclosed", 1, "It hides its recipients."),
        ("to-sender", 0.5, "It is addressed to its own sender."),
        ("recipient-in-subject", 1, "Its subject holds a part of the recipient's address."),
        ("brand-in-subject", 0.5, "Its subject names {}, but nothing shows that it is from there."),
        ("subject-disguised", 2, "Its subject is written in look-alike letters."),
        ("subject-in-capitals", 0.5, "Its subject is in capitals."),
        ("subject-unencoded", 0.5, "Its subject is not encoded as mail programs do it."),
        ("header-malformed", 1, "Its {} field is malformed or repeated."),
    ),
    "links": (
        ("links-well-known", -1, "All its links lead to well-known sites."),
        ("links-home", -1, "It links to its sender's own site, which is well known."),
        ("links-obscure-home", -0.1, "It links to its sender's own site."),
        ("links-elsewhere", 1, "Its links do not lead to {}."),
        ("links-obscure", 0.5, "None of its links leads to a well-known site's own pages."),
        ("link-hosting", 1, "It links to a part of {} where anyone can put a page."),
        ("link-shortener", 1, "It hides a link behind {}."),
        ("link-abused", 1, "It links to {}, a domain of a kind that spam favours."),
        ("link-address", 1, "It links to a bare address, {}."),
        ("link-text-differs", 1.5, "A link says {}."),
        ("link-with-address", 1.5, "A link hands an email address to the page."),
        ("links-unencrypted", 0.5, "None of its links uses HTTPS."),
        ("links-repeated", 0.5, "Its links lead to the same few pages."),
        ("links-without-text", 0.5, "It has links, and hardly any text."),
        ("many-links", -0.5, "It has many links, as newsletters do."),
        ("very-many-links", -0.5, "It has very many links, as newsletters do."),
        ("many-domains", -0.5, "It links to many sites."),
        ("many-images", -0.5, "It has many images, as newsletters do."),
        ("attached-page", 2, "A web page is attached, as .{}."),
        ("attached-archive", 0.5, "An archive is attached, as .{}."),
        ("attached-program", 3, "A file that can run code is attached, as .{}."),
        ("attached-in-disguise", 3, "An attachment is named {}."),
        ("qr-code", 2, "A QR code leads to {}."),
        ("pdf-link", 0.5, "A PDF links to {}."),
        ("text-only-in-pdf", 0.5, "Nearly all its text is in a PDF."),
    ),
    "text": (
        ("text-disguised", 1, "Its text is written in look-alike letters."),
        ("greets-address", 1, "It calls its reader by an email address."),
        *(
            (f"says-{topic}{again}", prior * share, f'It has wording typical of {kind}: "{{}}".')
            for topic, (prior, kind) in _TOPICS.items()
            for again, share in (("", 1), ("-again", 0.5))
        ),
    ),
}
TRAITS = (
    *(
        Trait(name, part, prior, sentence)
        for part, rows in _BY_PART.items()
        for name, prior, sentence in rows
    ),
    Trait("domain-like-brand", "sender", 5, "Its domain is spelt to look like {}."),
    Trait(
        "attached-page-acts", "links", 3, "An attached page has a script, a redirect or a login."
    ),
)
NUMBERS = {trait.name: number for number, trait in enumerate(TRAITS)}


def for_every_trait(weights: Sequence[float]) -> list[float]:
    return [*weights, *[0.0] * (len(TRAITS) - len(weights))]
