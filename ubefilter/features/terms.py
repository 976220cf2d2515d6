"""A message as counted words, which the papers' learners work on, and as Spambase's statistics."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache

from ubefilter.features.content import Content
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.shape import domain, shape

STOP_LIST = frozenset(
    "about after all also an and any are as at be because been but by can could did do does for "
    "from had has have he her him his how if in into is it its me more my no not of on one only "
    "or other our out she so some than that the their them then there these they this to up us "
    "was we were what when which who will with would you your".split()
)
COUNTED_CHARACTERS = ";([!$#"
STATISTICS = (
    *(f"share of {character}" for character in COUNTED_CHARACTERS),
    "mean run of capitals",
    "longest run of capitals",
    "capitals",
)

# Chinese, Japanese and Thai put no spaces between words, so pairs of characters stand in.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# The range after it holds the Indic scripts, whose vowel signs are no letters to `\w`.
# These two are slow to compile, so that waits until a model needs terms.
_WORD = rf"(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff]){{2,30}}"
_PAIR = f"(?=([{_UNSPACED}]{{2}}))"
_CAPITALS = re.compile("[A-Z]+")
_DOMAIN = re.compile(r"@([\w.-]+)")


def count_terms(content: Content, settings: FeatureSettings) -> Counter[str]:
    """A term from anywhere but the body has its place as a prefix, as in `subject:free`."""
    terms = Counter(_words(content.text, settings))
    terms.update(f"subject:{word}" for word in _words(content.subject, settings))
    terms.update(f"header:{name}" for name in content.header_names)
    for name, value in content.headers:
        words = _DOMAIN.findall(value.lower()) or _words(value, settings)
        terms.update(f"{name}:{word}" for word in words)
    terms.update(f"link:{domain(host)}" for host in content.link_hosts)
    terms.update(f"attachment:{kind}" for each in content.attachments for kind in each.split())
    terms.update(f"shape:{trait}" for trait in shape(content))
    return terms


def statistics(content: Content) -> list[float]:
    """The values that STATISTICS names, defined as in the UCI Spambase."""
    text = f"{content.subject} {content.text}"
    runs = [len(run) for run in _CAPITALS.findall(text)] or [0]
    shares = [100 * text.count(character) / len(text) for character in COUNTED_CHARACTERS]
    return [*shares, sum(runs) / len(runs), max(runs), sum(runs)]


def _words(text: str, settings: FeatureSettings) -> list[str]:
    text = text.lower()
    words = re.findall(_WORD, text)
    if settings.stop_list:
        words = [word for word in words if word not in STOP_LIST]
    if settings.stem:
        words = list(map(_stemmer(), words))
    return words if text.isascii() else words + re.findall(_PAIR, text)


@cache
def _stemmer() -> Callable[[str], str]:
    from snowballstemmer.english_stemmer import EnglishStemmer

    # A stemmer keeps its place in the word, so threads can't share one.
    return lru_cache(maxsize=50_000)(lambda word: EnglishStemmer().stemWord(word))
