"""`ubefilter check`: the verdict that a daemon would give each message."""

import argparse
import io
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ubefilter.cli import options
from ubefilter.cli.bulk import map_messages
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.storage import StoredMessage, read_path, read_stream
from ubefilter.mailboxes.tally import Tally, printable
from ubefilter.model.explanation import Explanation
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.policy.judge import Judge
from ubefilter.policy.verdict import Verdict, display_score

_HEADINGS = {
    "weights": "what weighed most (+ spam, - good)",
    "path": "the path through the tree",
    "rule": "the first rule that matched",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a message file, a folder of them, an mbox or a Maildir; - for standard input",
    )
    options.add_model(parser)
    options.add_json(parser)
    parser.add_argument("--explain", action="store_true", help="show what decided each verdict")
    parser.add_argument("--jobs", type=int, metavar="N", help="processes (default: one a core)")


def run(args: argparse.Namespace) -> int:
    config = options.configure(args)
    judge = Judge(load_model(model_path(config)), config, prepared=False)
    show = _as_json if args.json else _as_text
    # Mail has scripts that the terminal's encoding may lack. A write for each line is slow.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", write_through=sys.stdout.isatty())

    def check(source: str, raw: bytes) -> tuple[str, str | None]:
        verdict, explanation = judge.judge(raw), None
        if args.explain and verdict.vertex is not None:
            explanation = judge.model.explain(judge.model.read(raw, config.limits), verdict.vertex)
        trouble = verdict.error and printable(f"{source}: {verdict.error}")
        return show(source, verdict, explanation), trouble

    tally, count = Tally(), 0
    messages = _messages(args.paths, tally)
    for line, trouble in map_messages(check, messages, args.jobs, judge.prepare):
        count += 1
        sys.stdout.write(line + "\n")
        if trouble:
            print(trouble, file=sys.stderr)
    for line in tally.lines():
        print(line, file=sys.stderr)
    if not count:
        raise UbefilterError(f"there are no messages in {printable(', '.join(args.paths))}.")
    return 0


def _messages(paths: list[str], tally: Tally) -> Iterator[StoredMessage]:
    # A mistyped path is reported before any verdict, not after thousands.
    for path in paths:
        try:
            if path != "-":
                os.stat(path)  # noqa: PTH116
        except OSError as error:
            raise UbefilterError(f"cannot read {printable(path)}: {error.strerror}.") from error
    for path in paths:
        if path == "-":
            yield from read_stream(sys.stdin.buffer, "-", tally)
        else:
            yield from read_path(Path(path), tally)


def _as_json(source: str, verdict: Verdict, explanation: Explanation | None) -> str:
    result: dict[str, Any] = {
        "source": source,
        "score": verdict.score,
        "action": verdict.action,
        "reason": verdict.reason,
        "model": verdict.model_id,
        "classifier": verdict.vertex and verdict.vertex.classifier,
    }
    if explanation is None:
        return json.dumps(result)
    return json.dumps(result | {"explanation": asdict(explanation)})


def _as_text(source: str, verdict: Verdict, explanation: Explanation | None) -> str:
    score = "-" if verdict.score is None else display_score(verdict.score)
    line = f"{verdict.action:<7} {score:>6}  {verdict.reason}  {printable(source)}"
    if explanation is None or verdict.vertex is None:
        return line
    lines = [line, f"  {verdict.vertex.classifier}, {_HEADINGS[explanation.kind]}:"]
    for each in explanation.evidence:
        mark = (
            ("has" if each.present else "lacks") if each.weight is None else f"{each.weight:+.2f}"
        )
        lines.append(f"  {mark:>7}  {each.place}: {printable(each.text[:80])}")
    if not explanation.evidence:
        lines.append("    nothing in particular; this is the classifier's default")
    return "\n".join(lines)
