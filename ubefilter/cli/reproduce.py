"""`ubefilter reproduce`: run a paper's experiment, and print it beside the published values."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

import msgspec

from ubefilter.config.section import read_toml
from ubefilter.config.site import Config, load_config
from ubefilter.files import require_writable, shipped, write_atomically
from ubefilter.reproduction import spambase
from ubefilter.reproduction.lingspam import Result, run_lingspam
from ubefilter.reproduction.lingspam_corpus import read_lingspam
from ubefilter.reproduction.lingspam_figures import figure_1, figure_2
from ubefilter.reproduction.lingspam_published import LEARNERS, TABLE_2, TABLE_3, TABLE_4, Scenario
from ubefilter.reproduction.spambase_corpus import read_spambase
from ubefilter.reproduction.spambase_recipe import SpambaseRecipe
from ubefilter.roc.hull import Corner, convex_hull
from ubefilter.trainer.recipe import load_recipe
from ubefilter.trainer.workers import Workers

FIGURES = {"lingspam-figure1.png": figure_1, "lingspam-figure2.png": figure_2}
LINE_UPS = {
    "paper": "paper's learners",
    "paper_in_hindsight": "paper's learners, in hindsight",
    "with_own": "with our own",
    "with_own_in_hindsight": "with our own, in hindsight",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", choices=["lingspam", "spambase"], help="which experiment to run")
    parser.add_argument("path", type=Path, metavar="PATH", help="the corpus, unpacked")
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="in place of the paper's")
    parser.add_argument(
        "--figures",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="where lingspam writes its two images (default: here)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    experiment = _lingspam if args.corpus == "lingspam" else _spambase
    recipe = args.recipe or shipped("training") / f"{args.corpus}.toml"
    experiment(args, recipe, load_config(args.config))
    return 0


def _lingspam(args: argparse.Namespace, recipe_path: Path, config: Config) -> None:
    recipe, messages = load_recipe(recipe_path), read_lingspam(args.path)
    figures = {args.figures / name: draw for name, draw in FIGURES.items()}
    for path in figures:
        require_writable(path)
    result = run_lingspam(messages, recipe, config.limits, Workers(config.training.jobs))
    if args.json:
        _print_json(_lingspam_object(result))
    else:
        _print_lingspam(result)
    for path, draw in figures.items():
        write_atomically(path, draw(result))
        print(f"Wrote {path}", file=sys.stderr)


def _lingspam_object(result: Result) -> dict[str, object]:
    tables: dict[str, dict[str, object]] = {
        key: {"table3": convex_hull(points), "table4": result.scenarios(points)}
        for key, points in result.line_ups().items()
    }
    tables["paper"]["table2"] = result.hulls_by_learner()
    return {
        "messages": {"ham": result.ham, "spam": result.spam},
        **tables,
        "published": {"table2": TABLE_2, "table3": TABLE_3, "table4": TABLE_4},
        "points": result.paper + result.own,
        "paper_seconds": result.paper_seconds,
    }


def _print_lingspam(result: Result) -> None:
    print(
        f"Gómez Hidalgo (2002) on {result.ham} good messages and {result.spam} spam: "
        f"{len(result.paper)} classifiers in 10 folds took {result.paper_seconds:.0f} s.\n"
    )
    for code, hull in result.hulls_by_learner().items():
        if code in TABLE_2:
            _print_hulls(f"Table 2, {LEARNERS[code]}", hull, TABLE_2[code])
    scenarios = {"published": TABLE_4}
    for key, points in result.line_ups().items():
        if result.own or key.startswith("paper"):
            _print_hulls(f"Table 3, {LINE_UPS[key]}", convex_hull(points), TABLE_3)
            scenarios[LINE_UPS[key]] = result.scenarios(points)
    _print_table(
        "Table 4",
        ("", "Ratio", "Slope", "Classifier", "FP", "Recall", "Precision", "WA", "TCR"),
        ((name, *_scenario(line)) for name, lines in scenarios.items() for line in lines),
    )
    print(
        "A fold's threshold is chosen on the other nine. In hindsight, one threshold is chosen\n"
        "on all ten, as when a point is read off a ROC curve, which flatters it."
    )


def _print_hulls(title: str, ours: Sequence[Corner], published: Sequence[Corner]) -> None:
    def cells(corner: Corner | None) -> tuple[str, ...]:
        if corner is None:
            return "", "", ""
        slopes = f"[{corner.slope_min:.3f}, {corner.slope_max:.3f}]"
        return corner.classifier, f"({corner.fp_rate:.4f}, {corner.tp_rate:.3f})", slopes

    _print_table(
        title,
        ("Measured", "(FP, TP)", "Slope range", "Published", "(FP, TP)", "Slope range"),
        (cells(left) + cells(right) for left, right in zip_longest(ours[::-1], published[::-1])),
    )


def _scenario(line: Scenario) -> tuple[str, ...]:
    measures = line.recall, line.precision, line.weighted_accuracy, line.total_cost_ratio
    return (
        f"{line.cost_ratio:g}",
        f"{line.slope:.3f}",
        line.classifier,
        "" if line.false_positives is None else str(line.false_positives),
        *(f"{measure:.3f}" for measure in measures),
    )


def _spambase(args: argparse.Namespace, recipe_path: Path, config: Config) -> None:
    recipe, jobs = read_toml(recipe_path, SpambaseRecipe), config.training.jobs or -1
    runs = []
    total = len(recipe.seeds) * (1 + len(recipe.search))
    for row in spambase.run_spambase(*read_spambase(args.path), recipe, jobs):
        runs.append(row)
        print(f"fitted {len(runs)} of {total}: {row.algorithm}, seed {row.seed}", file=sys.stderr)
    groups = {"runs": runs, "mean": spambase.means(runs), "published": list(spambase.PUBLISHED)}
    if args.json:
        _print_json(groups)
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


def _print_json(value: object) -> None:
    # msgspec writes an infinite slope or an undefined measure as null, which JSON can hold.
    print(msgspec.json.encode(value).decode())


def _print_table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [heads, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(title)
    for line in lines:
        print("  " + "  ".join(map(str.ljust, line, widths)).rstrip())
    print()
