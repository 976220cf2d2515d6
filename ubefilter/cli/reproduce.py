"""`ubefilter reproduce`: run a paper's experiment, and print it beside the published values."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from ubefilter.config.section import read_toml
from ubefilter.config.site import load_config
from ubefilter.files import shipped
from ubefilter.reproduction import spambase
from ubefilter.reproduction.spambase_corpus import read_spambase
from ubefilter.reproduction.spambase_recipe import SpambaseRecipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", choices=["spambase"], help="which experiment to run")
    parser.add_argument("path", type=Path, metavar="PATH", help="the corpus, unpacked")
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="in place of the paper's")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    jobs = load_config(args.config).training.jobs or -1
    recipe = args.recipe or shipped("training") / f"{args.corpus}.toml"
    _spambase(args, read_toml(recipe, SpambaseRecipe), jobs)
    return 0


def _spambase(args: argparse.Namespace, recipe: SpambaseRecipe, jobs: int) -> None:
    runs = []
    total = len(recipe.seeds) * (1 + len(recipe.search))
    for row in spambase.run_spambase(*read_spambase(args.path), recipe, jobs):
        runs.append(row)
        print(f"fitted {len(runs)} of {total}: {row.algorithm}, seed {row.seed}", file=sys.stderr)
    groups = {"runs": runs, "mean": spambase.means(runs), "published": list(spambase.PUBLISHED)}
    if args.json:
        print(json.dumps({name: list(map(asdict, rows)) for name, rows in groups.items()}))
        return
    _print_table(
        "Table 1 of Wang, Yu and Liu (2005)",
        ("Run", "Algorithm", "C", "Features", "Support vectors", "Training", "Test", "CPU s"),
        (
            (
                name if row.seed is None else f"seed {row.seed}",
                row.algorithm,
                f"{row.C:.4f}",
                f"{round(row.features, 1):g}",
                f"{row.support_vectors:.0f}",
                f"{row.train_accuracy:.2%}",
                f"{row.test_accuracy:.2%}",
                "" if row.cpu_seconds is None else f"{row.cpu_seconds:.1f}",
            )
            for name, rows in groups.items()
            for row in rows
        ),
    )
    print('Training and Test are accuracy, which the paper calls "precision".')


def _print_table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [heads, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(title)
    for line in lines:
        print("  " + "  ".join(map(str.ljust, line, widths)).rstrip())
    print()
