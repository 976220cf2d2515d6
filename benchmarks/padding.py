"""Whether hidden good text, or zero-width characters, buy a caught spam a pass."""

import random
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench
from benchmarks.disguises import DISGUISES
from benchmarks.letter import Letter
from benchmarks.peers.bogofilter import SPAM_CUTOFF, Bogofilter
from benchmarks.sites import Site
from benchmarks.tables import progress, table
from ubefilter.roc.metrics import Labels

PADDING_CHARACTERS = 5000
CHARACTERS_FROM_ONE_MESSAGE = 1000
FILTERS = ("ubefilter", "bogofilter")


def escapes(flagged: Labels) -> Labels:
    """Rows are spam; columns are the original, the re-wrapped control, then each disguise."""
    return flagged[:, 1:2] & ~flagged[:, 2:]


def run(bench: Bench) -> None:
    by_site = {site.name: _flagged(bench, site) for site in bench.sites()}
    pooled = np.concatenate(list(by_site.values()), axis=1)
    table(
        "Caught spam that passes once it is disguised, over all sites",
        ["Disguise", *FILTERS],
        [
            [name, *(_share(escapes(each)[:, column].sum(), each[:, 1].sum()) for each in pooled)]
            for column, name in enumerate(DISGUISES)
        ],
    )
    columns = [(f"{name}: caught as sent", "Re-wrapped", "Worst disguise") for name in FILTERS]
    table(
        "The same by site",
        ["Site", "Spam", *columns[0], *columns[1]],
        [
            [name, len(ours), *_summary(ours), *_summary(theirs)]
            for name, (ours, theirs) in by_site.items()
        ],
    )


def _flagged(bench: Bench, site: Site) -> Labels:
    """For each filter, the matrix that `escapes` takes."""
    model = bench.model(site).path
    progress(f"Disguising the spam of {site.name}")
    good = [Letter.read(path.read_bytes()).text for path in site.train.ham]
    chance = random.Random(0)
    paths: list[Path] = []
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        for original in site.test.spam:
            raw, padding = original.read_bytes(), ""
            while len(padding) < PADDING_CHARACTERS:
                padding += chance.choice(good)[:CHARACTERS_FROM_ONE_MESSAGE] + " "
            spam = Letter.read(raw)
            disguised = [each(spam, padding[:PADDING_CHARACTERS]) for each in DISGUISES.values()]
            for form in (raw, bytes(spam), *map(bytes, disguised)):
                paths.append(Path(folder, f"{len(paths):06}.eml"))
                paths[-1].write_bytes(form)
        ours = bench.check(model, paths).flagged
        theirs = np.array(Bogofilter(Path(folder, "words")).learn(site.train).scores(paths))
    return np.stack([ours, theirs >= SPAM_CUTOFF]).reshape(len(FILTERS), len(site.test.spam), -1)


def _summary(flagged: Labels) -> list[object]:
    as_sent, rewrapped = flagged[:, :2].sum(axis=0)
    counts = escapes(flagged).sum(axis=0)
    worst = f"{counts.max()} pass ({list(DISGUISES)[counts.argmax()]})"
    return [as_sent, rewrapped, worst if counts.any() else "0 pass"]


def _share(passed: int | np.integer, caught: int | np.integer) -> str:
    return f"{passed:,} of {caught:,}" + (f" ({passed / caught:.1%})" if caught else "")
