"""What 1,000 rules cost, and whether imported rules match what SpamAssassin matches.

SpamAssassin's own rules stand in for a site's. They are read where Debian installs them.
"""

import argparse
import random
import re
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.tables import progress, ratio, remark, table
from harness.peers import spamassassin
from harness.processes import output
from harness.sites import published_site
from ubefilter.config.limits import Limits
from ubefilter.config.rules import Rule
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import Message
from ubefilter.migration.spamassassin.lines import Notes, Reader
from ubefilter.migration.spamassassin.rules import KINDS
from ubefilter.migration.spamassassin.settings import import_settings
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.policy.judge import Judge
from ubefilter.policy.rules import Rules

RULES = 1000
SITES = ("spamassassin", "household")


def _local_cf(stock: Path, folder: Path) -> Path:
    """The stock rules as a site's own, renamed so that each one scores and is reported."""
    lines = []
    for line in Reader(Notes()).read([stock]):
        if line.key in (*KINDS, "tflags", "replace_rules") and "eval:" not in line.text:
            if line.key in ("meta", "replace_rules"):
                names = re.sub(r"\b[A-Za-z_]\w*", r"L_\g<0>", line.value)
                lines.append(f"{line.key} {names}")
            else:
                lines.append(re.sub(r"\s+", " L_", line.text, count=1))
        elif line.key == "util_rb_tld":  # It finds links in text by these.
            lines.append(line.text)
    (folder / "local.cf").write_text("\n".join(lines))
    return folder / "local.cf"


def _written_rules(mail: Sequence[bytes]) -> list[Rule]:
    """Rules of the shapes that admins write, on words that the mail really holds."""
    words = sorted({word for raw in mail for word in re.findall(rb" ([a-z]{4,12}) ", raw)})
    rng = random.Random(0)
    shapes = [
        ("body", r"(?i)\b{} {}\b"),
        ("body", "(?i){} .* {}"),
        ("body", "(?i){}.{{0,30}}{}"),
        ("body", r"(?i)(?:{}|{})\s+\d+"),
        ("subject", "(?i){} .* {}"),
        ("subject", r"(?i)^{}\W+{}"),
        ("from:address", r"(?i)@{}-?{}\.com$"),
        ("link", r"^https?://[^/]*{}\.\w+/{}"),
        ("link", r"(?i){}[^/]*\.(?:top|xyz)/.*{}"),
    ]
    rules: list[Rule] = []
    while len(rules) < RULES:
        for field, shape in shapes:
            pattern = shape.format(*(word.decode() for word in rng.sample(words, 2)))
            rules.append(Rule(f"R{len(rules)}", field, pattern, points=0.1))
        when = "{} and ({} or not {})".format(*(rule.name for rule in rng.sample(rules, 3)))
        rules.append(Rule(f"R{len(rules)}", when=when, points=0.1))
    return rules


def _speed(mail: dict[str, list[Path]], imported: Sequence[Rule], folder: Path) -> None:
    model = load_model(model_path(Config(state_dir=folder)))
    rows = []
    for site, paths in mail.items():
        messages = [path.read_bytes() for path in paths]
        sets: dict[str, Sequence[Rule]] = {"Phrases, gaps and conditions": _written_rules(messages)}
        if patterns := [rule for rule in imported if rule.when is None]:
            sets["SpamAssassin's own patterns"] = random.Random(0).sample(patterns, RULES)
        for title, rules in sets.items():
            judges = [Judge(model, Config(folder, rules=tuple(each))) for each in ((), rules)]
            # Each message is seen once, as in service: a second pass would find RE2's caches warm.
            times = np.array([[_milliseconds(judge, raw) for judge in judges] for raw in messages])
            added = times[:, 1] - times[:, 0]
            usual, middle = np.median(times[:, 0]), np.median(added)
            figures = (usual, middle, added.mean(), np.percentile(added, 99))
            rows.append([site, title, *(f"{each:.2f}" for each in figures), ratio(middle, usual)])
    columns = ["Without rules, median", "Added, median", "Mean", "99th percentile", "Ratio"]
    table(f"CPU ms a message for {RULES:,} rules", ["Mail", "Rules", *columns], rows)


def _milliseconds(judge: Judge, raw: bytes) -> float:
    start = _cpu_seconds()
    if error := judge.judge(raw).error:
        raise UbefilterError(error)
    return 1000 * (_cpu_seconds() - start)


def _cpu_seconds() -> float:
    """A very large pattern is searched for in a child process."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _agreement(
    paths: Sequence[Path], imported: Sequence[Rule], reported: set[str], folder: Path
) -> None:
    progress(f"Running SpamAssassin on {len(paths):,} messages")
    script = Path(spamassassin.__file__).with_name("spamassassin_rules.pl")
    answers = output(["perl", script, folder], "".join(f"{path}\n" for path in paths))
    rules = Rules(imported)
    kinds = {rule.name: _kind(rule) for rule in imported}
    counts: Counter[tuple[str, bool, bool]] = Counter()
    differing: Counter[str] = Counter()
    for path, answer in zip(paths, answers.splitlines(), strict=True):
        theirs = set(answer.split(",")) & kinds.keys()
        ours = set(rules.match(Message(path.read_bytes(), Limits()), Envelope()).names)
        counts.update((kinds[name], name in theirs, name in ours) for name in theirs | ours)
        differing.update(theirs ^ ours)
    rows = []
    for kind, size in sorted(Counter(kinds.values()).items()):
        both, theirs_only = counts[kind, True, True], counts[kind, True, False]
        alike = sum(kinds[name] == kind and name not in differing for name in kinds)
        rows.append([kind, size, alike, both, theirs_only, counts[kind, False, True]])
    table(
        f"Imported rules beside SpamAssassin, on {len(paths):,} messages",
        ["Kind", "Rules", "Alike on every message", "Hits of both", "Only theirs", "Only ours"],
        rows,
    )
    worst = ", ".join(f"{name[2:]} ({count})" for name, count in differing.most_common(10))
    remark(f"Most differences: {worst}.")
    silent = sorted(name[2:] for name in differing.keys() - reported)
    remark(
        f"The importer says that {len(reported):,} rules may match differently. Of the "
        f"{len(differing)} that do, it does not name {len(silent)}: {', '.join(silent) or 'none'}."
    )


def _kind(rule: Rule) -> str:
    if rule.when:
        return "meta"
    kind = rule.fields[-1].split(":")[1]
    return kind if kind in KINDS else "header"


def _run(args: argparse.Namespace, folder: Path) -> None:
    mail = {}
    for site in SITES:
        paths = published_site(site).test.paths
        mail[site] = random.Random(0).sample(paths, min(args.messages, len(paths)))
    imported: list[Rule] = []
    if args.stock.is_dir():
        local = _local_cf(args.stock, folder)
        settings = import_settings([local])
        imported = [rule for _, rule in settings.rules]
        reported = {name for names in settings.notes.inexact.values() for name in names}
        written = {
            line.value.split()[0] for line in Reader(Notes()).read([local]) if line.key in KINDS
        }
        remark(f"{len(imported):,} of {len(written):,} stock rules without `eval:` carry over.")
    else:
        remark(f"There is no {args.stock}. Install Debian's spamassassin to compare with it.")
    if not args.no_speed:
        _speed(mail, imported, folder)
    if imported:
        _agreement([path for paths in mail.values() for path in paths], imported, reported, folder)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.rules", description=__doc__)
    parser.add_argument("--stock", type=Path, default=Path("/usr/share/spamassassin"))
    parser.add_argument("--messages", type=int, default=400, help="of each site (%(default)s)")
    parser.add_argument("--no-speed", action="store_true", help="only compare with SpamAssassin")
    try:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            _run(parser.parse_args(), Path(folder))
    except (UbefilterError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
