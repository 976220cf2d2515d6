"""The starter's training mail, and starters that are built without some of it."""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from email.headerregistry import Address
from email.message import EmailMessage
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.tables import progress
from harness.corpora import cache_folder, find_corpus
from harness.sites import digest
from ubefilter.config.costs import Costs
from ubefilter.features.document import Document
from ubefilter.features.terms import STATISTICS
from ubefilter.features.tokenizers import TOKENS
from ubefilter.features.vector import Vector
from ubefilter.files import shipped
from ubefilter.mailboxes.identity import identity
from ubefilter.message.mime import Message
from ubefilter.model.file import save_model
from ubefilter.model.model import Model
from ubefilter.trainer.corpus import Corpus, Entry, Row, build_corpus
from ubefilter.trainer.recipe import Recipe, load_recipe
from ubefilter.trainer.training import train
from ubefilter.trainer.workers import Workers

WRITTEN = [Path(__file__).with_name(name) for name in ("written_mail.txt", "written_spam.txt")]
OLD_SITES = ("spamassassin", "chinese", "enron1", "enron2", "enron4")
"""Twenty years old. They are learnt, but do not set the threshold."""
OLD_WEIGHT = 0.3
SIZE_POWER = 0.7
SMALL_SOURCE = 30
"""A message weighs less as its source grows beyond this, so that no source drowns the others."""

# Validation holds out one group at a time. Each source is the start of a folder's name, with
# the kind of its mail.
GROUPS = {
    "a": "household:mixed written-notes:notes",
    "b": """JasonXu314:spam the-markup:newsletters written-codes:notices kubauk:receipts
        sendgrid:notices GraseHotspot:lists""",
    "c": """emiliopm1997:spam digster:newsletters written-work:notes ActiveCampaign:notices
        KDE:receipts r-help-es:lists""",
    "d": """cw-l+email-corpus-a:spam cw-l+email-corpus-b:spam tds:spam lunchmoney:receipts
        AdobeDeveloperCommunity:newsletters ponymail:lists written-alerts:notices
        nirajrajgor:notices suin:receipts""",
    "e": """sadat1971:spam spammail:spam benoit-prentout:newsletters usewaypoint:notices
        bounces:bounces written-languages:notes PolicyEngine:newsletters xhos:receipts""",
    "f": """lists:mixed sergej-schultenkaemper:spam scam-collection:spam MichaelChirico:lists
        written-orders:receipts PhillyBikeAction:newsletters omnivore-app:newsletters
        plamenpasliev:newsletters ramomar:receipts untrack:newsletters parsedmarc:notices""",
}
ONLY_LEARNT = """written-abroad-notices:notices written-abroad-notes:notes written-business:notes
    written-lures:spam written-abroad-lures:spam"""
"""Model-written, and never held out: a catch of spam by the same hand would prove nothing."""
# What the publishers changed, as far as it can be undone, and senders that they garbled.
_REPAIRS = {
    "cw-l": ((rb"hxxp", b"http"), (rb"\[\.\]", b".")),
    "emiliopm1997": ((rb"(?m)^To: recipient@example\.com", b"To: jose@monkey.org"),),
    "r-help-es": ((rb"(?m)^From:.*\n(?:[ \t].*\n)*", b""),),
}
_GIVEAWAYS = re.compile(
    rb"monkey(?:\.org)?|untroubled(?:\.org)?|redacted|\b(?:jose|bruce)\b|\[(?:r|grase)\b[\w-]*\]"
)
"""The collectors' names and the lists' tags, from which the label could be read."""
_LINK = re.compile(r"\[([^]]+)\]\((\S+?)\)")
_WORKERS = Workers(jobs=1, quiet=True)


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    group: str
    kind: str
    """`spam`, or a kind of good mail."""
    files: list[Path]

    @property
    def is_spam(self) -> bool:
        return self.kind == "spam"


@cache
def sources() -> list[Source]:
    folders = [
        *(each for name in ("recent", "modern") for each in find_corpus(name).glob("*/*")),
        *_written_folders(),
    ]
    named = [(group, *each.split(":")) for group in GROUPS for each in GROUPS[group].split()]
    named += [("written", *each.split(":")) for each in ONLY_LEARNT.split()]
    found = []
    for group, name, kind in [*named, *((site, site, "mixed") for site in OLD_SITES)]:
        if kind == "mixed":
            good = {"household": "newsletters", "lists": "lists"}.get(name, "old")
            train = find_corpus(name) / "train"
            own = [(good, train / "ham"), ("spam", train / "spam")]
        elif name == "bounces":
            own = [(kind, find_corpus(name) / "ham")]
        else:
            own = [(kind, next(each for each in folders if each.name.startswith(name)))]
        found += [Source(name, group, kind, sorted(path.glob("*.eml"))) for kind, path in own]
    return found


def _written_folders() -> list[Path]:
    """The model-written mail as files, one folder for each kind."""
    root = cache_folder() / "written" / digest(path.read_bytes() for path in WRITTEN)
    text = "".join(path.read_text("utf-8") for path in WRITTEN)
    lines = iter(line for line in text.splitlines() if line and line[0] != "#")
    for number, line in enumerate(lines):
        if line.startswith("["):
            folder = root / f"written-{line.strip('[]')}"
            folder.mkdir(parents=True, exist_ok=True)
        else:
            (folder / f"{number:03}.eml").write_bytes(_written(number, line, next(lines)))
    return sorted(root.iterdir())


def _written(number: int, head: str, text: str) -> bytes:
    author, subject, *reply_to = (each.strip() for each in head.split("|"))
    name, _, address = author.removesuffix(">").rpartition("<")
    message = EmailMessage()
    message["From"], message["To"] = Address(name.strip(), addr_spec=address), "alex@example.org"
    message["Subject"], message["Date"] = subject, "Tue, 03 Mar 2026 10:12:44 +0000"
    message["Message-ID"] = f"<{digest([head.encode()])}.{number}@{address.partition('@')[2]}>"
    if reply_to:
        message["Reply-To"] = reply_to[0]
    markup, links = _LINK.subn(r'<a href="\2">\1</a>', html.escape(text, quote=False))
    message.set_content(markup if links else text, subtype="html" if links else "plain")
    return bytes(message)


def starter_recipe() -> Recipe:
    return load_recipe(shipped("training") / "starter.toml")


def _rows() -> Iterator[Row]:
    seen, features = set(), starter_recipe().features
    for source in sources():
        for path in source.files:
            raw = path.read_bytes()
            if (key := identity(raw)) in seen:
                continue
            seen.add(key)
            for pattern, repair in _REPAIRS.get(source.name.partition("+")[0], ()):
                raw = re.sub(pattern, repair, raw)
            document = Document(Message(raw), features)
            document.texts["text"] = _GIVEAWAYS.sub(b"", document.texts["text"])
            tokens = TOKENS.hashes(_GIVEAWAYS.sub(b"", document.full_text))
            vector = Vector(document.slots, tokens, {}, [0.0] * len(STATISTICS), document.traits)
            entry = Entry(f"{source.group}/{source.name}/{path.name}", "", key, None, False)
            yield Row(entry, source.is_spam, vector)


@cache
def starter_corpus() -> Corpus:
    corpus = build_corpus(_rows())
    is_spam = corpus.vectors.is_spam
    kinds = list(zip(source_names(corpus), is_spam, strict=True))
    sizes = Counter(kinds)
    weights = np.array([max(sizes[kind], SMALL_SOURCE) ** -SIZE_POWER for kind in kinds])
    weights[[name in OLD_SITES for name, _ in kinds]] *= OLD_WEIGHT
    weights[is_spam] *= weights[~is_spam].sum() / weights[is_spam].sum()
    return replace(corpus, vectors=replace(corpus.vectors, weights=weights / weights.mean()))


def source_names(corpus: Corpus) -> list[str]:
    return [entry.source.split("/")[1] for entry in corpus.entries]


def group_paths(corpus: Corpus, among: Collection[str]) -> list[Path]:
    """As `train` is told of the sites to hold out. Each needs both classes."""
    groups = [entry.source.split("/")[0] for entry in corpus.entries]
    classes = set(zip(groups, corpus.vectors.is_spam.tolist(), strict=True))
    return [Path(each, "mail") for each in among if {(each, False), (each, True)} <= classes]


def build_starter(without: Collection[str] = ()) -> Model:
    corpus = starter_corpus()
    rows = np.flatnonzero([name not in without for name in source_names(corpus)])
    corpus = Corpus(corpus.vectors.take(rows), [corpus.entries[row] for row in rows])
    return train(corpus, starter_recipe(), Costs(), _WORKERS, group_paths(corpus, GROUPS)).model


def unseen_starter(*without: str) -> Path:
    """A starter that these sources neither trained nor set the threshold of.

    It is kept until the shipped starter is rebuilt.
    """
    stamp = digest([(shipped("models") / "starter.model").read_bytes()])
    path = cache_folder() / "starters" / stamp / f"{digest(map(str.encode, without))}.model"
    if not path.exists():
        progress(f"Building a starter without {', '.join(without)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        save_model(build_starter(without), path)
    return path
