"""Build models/domains.table from the public lists: python -m scripts.build_domains"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from publicsuffixlist import PSLFILE

from harness.corpora import find_corpus
from ubefilter.features.traits.known_domains import FILE_NAME, Mark, encode_table
from ubefilter.files import write_atomically
from ubefilter.message.domains import registered_domain

TABLE = Path(__file__).resolve().parents[1] / "models" / FILE_NAME
FAMOUS_HOSTS = 4
"""The list has no ranks, so a domain's number of popular hosts stands for its fame."""
ORDINARY_SUFFIXES = frozenset(
    "ac.th am app ar cl co.id co.za com.ge com.py dev es il ir kz me ne.jp pe ro ru ua".split()
)
"""Listed as abused, but the usual home of honest small businesses somewhere."""
USERS_PAGES = """forms.gle telegra.ph graph.org t.me wa.me linktr.ee translate.goog ipfs.io
    dweb.link onmicrosoft.com""".split()
"""Much visited, but for what their users put there."""
LISTS = {
    "free_email_providers": Mark.FREE_MAIL,
    "disposable_email_providers": Mark.FREE_MAIL,
    "free_file_hosts": Mark.HOSTING,
    "free_subdomain_hosts": Mark.HOSTING,
    "self_service_creation_platform_domains": Mark.HOSTING,
    "url_shorteners": Mark.SHORTENER,
}


def entries(folder: Path) -> dict[str, int]:
    def lines(name: str) -> list[str]:
        return (folder / f"{name}.txt").read_text().lower().split()

    found: defaultdict[str, int] = defaultdict(int)
    for domain, count in Counter(map(_domain, lines("crux-top-million"))).items():
        found[domain] = Mark.KNOWN | (Mark.FAMOUS if count >= FAMOUS_HOSTS else 0)
    for name, mark in LISTS.items():
        for host in lines(name):
            found[host] |= mark
    for suffix in set(lines("suspicious_tlds")) - ORDINARY_SUFFIXES:
        found[f".{suffix}"] |= Mark.ABUSED
    for host in _private_suffixes():
        found[host] |= Mark.HOSTING
    for line in (folder / "brands.tsv").read_text().lower().splitlines():
        title, _, hosts = line.partition("\t")
        name = "".join(re.findall("[a-z0-9]+", re.sub(r"\[.*?\]|\(.*?\)", "", title)))
        found[f"@{name}"] |= Mark.BRAND
        for domain in map(_domain, hosts.split()):
            found[domain] |= Mark.KNOWN | Mark.FAMOUS
            found[f"{domain}@{name}"] |= Mark.BRAND
    return found | dict.fromkeys(USERS_PAGES, Mark.HOSTING)


def _domain(host: str) -> str:
    return registered_domain(host, private=False)


def _private_suffixes() -> Iterator[str]:
    """Services that hand out names under their own, by the public suffix list."""
    for line in Path(PSLFILE).read_text().partition("===BEGIN PRIVATE")[2].splitlines()[1:]:
        if line and not line.startswith(("//", "!")):
            yield line.removeprefix("*.")


if __name__ == "__main__":
    write_atomically(TABLE, encode_table(entries(find_corpus("domains"))))
