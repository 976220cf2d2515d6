"""`ubefilter models`: list, show, activate, roll back and prune the stored models."""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from ubefilter.cli.options import pinned_note
from ubefilter.cli.summary import as_json, describe
from ubefilter.config.site import Config, load_config
from ubefilter.errors import UbefilterError
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path, named_model
from ubefilter.state.promotions import Promotions
from ubefilter.state.versions import DEFAULT_KEEP, ModelVersions

_ACTIONS = {
    "list": "list the stored models, newest first (the default)",
    "show": "describe a model; without an id, the one in use",
    "activate": "make a stored model, or a model file, the active one",
    "rollback": "go back to the model that was active before",
    "prune": "remove old models, never the active one",
}

_PAUSED = (
    "note: `retrain --quick` now waits until another model is activated. Fix the labels before "
    "the next full `retrain`, or it will learn the same again."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON (list and show)")
    commands = parser.add_subparsers(dest="action", metavar="ACTION")
    actions = {
        name: commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _ACTIONS.items()
    }
    # Without SUPPRESS, an action's default would wipe out the same flag given before the action.
    unset = argparse.SUPPRESS
    for name, action in actions.items():
        action.add_argument(
            "--config", type=Path, metavar="FILE", default=unset, help="TOML configuration"
        )
        if name in ("list", "show"):
            action.add_argument("--json", action="store_true", default=unset, help="print JSON")
    actions["show"].add_argument("model", nargs="?", type=Path, metavar="ID-or-FILE")
    actions["activate"].add_argument("model", type=Path, metavar="ID-or-FILE")
    actions["prune"].add_argument(
        "--keep",
        type=int,
        default=DEFAULT_KEEP,
        metavar="N",
        help=f"how many to leave, the active one included (default: {DEFAULT_KEEP})",
    )


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    versions = ModelVersions(config)
    match args.action:
        case "show":
            path = named_model(config.state_dir, args.model) if args.model else model_path(config)
            _show(versions, path, config, args)
        case "activate":
            _activate(versions, named_model(config.state_dir, args.model))
        case "rollback":
            print(f"rolled back to {versions.rollback() or 'the starter model'}")
            print(_PAUSED, file=sys.stderr)
        case "prune":
            _prune(versions, args.keep)
        case _:
            _list(versions, config, args)
    if config.model is not None and args.action not in ("show", "prune"):
        print(pinned_note(config.model), file=sys.stderr)
    return 0


def _activate(versions: ModelVersions, path: Path) -> None:
    model_id = load_model(path).id
    with versions.lock():
        if path != versions.path(model_id):
            model_id = versions.store_file(path, f"copied from {str(path.absolute())!r}")
        active = versions.active()
        is_step_back = model_id != active and model_id in versions.promotions().up_to(active)
        versions.activate(model_id, "activated by hand")
        if is_step_back:
            versions.pause()
            print(_PAUSED, file=sys.stderr)
    print(f"activated {model_id}")


def _prune(versions: ModelVersions, keep: int) -> None:
    if keep < 0:
        raise UbefilterError("--keep must be 0 or more.")
    removed = versions.prune(keep)
    print("\n".join(f"removed {model_id}" for model_id in removed) or "nothing to remove")


def _list(versions: ModelVersions, config: Config, args: argparse.Namespace) -> None:
    promotions = versions.promotions()
    rows = []
    for model_id in versions.ids():
        row = _facts(versions, promotions, model_id, versions.path(model_id))
        try:
            rows.append(row | {"created": load_model(row["path"]).created, "error": None})
        except UbefilterError as error:
            rows.append(row | {"created": None, "error": str(error)})
    if args.json:
        print(json.dumps(rows, default=str))
        return
    if rows:
        print(f"  {'ID':12}  {'WRITTEN':16}  LAST NOTE")
    for row in rows:
        written = "does not load" if row["error"] else _date(row["created"])
        note = row["notes"][-1]["text"].partition("\n")[0] if row["notes"] else ""
        print(f"{'*' if row['active'] else ' '} {row['id']}  {written:16}  {note}")
    if not any(row["active"] for row in rows):
        print(f"No stored model is active; commands use {model_path(config)}.")


def _show(versions: ModelVersions, path: Path, config: Config, args: argparse.Namespace) -> None:
    model = load_model(path)
    choice = model.choose(config.costs)
    facts = _facts(versions, versions.promotions(), model.id, Path(os.path.realpath(path)))
    if args.json:
        print(json.dumps(as_json(model, choice) | facts | {"created": model.created}, default=str))
        return
    print(*describe(model, choice), "", sep="\n")
    print(f"File: {facts['path']}{' (active)' if facts['active'] else ''}")
    print(f"Written: {_date(model.created)}")
    if facts["report"]:
        print(f"Report: {facts['report']}")
    for note in facts["notes"]:
        print(f"{_date(note['time'])}  {note['text']}")


def _facts(
    versions: ModelVersions, promotions: Promotions, model_id: str, path: Path
) -> dict[str, Any]:
    report = versions.report_path(model_id)
    return {
        "id": model_id,
        "active": model_id == versions.active(),
        "path": path,
        "report": report if report.exists() else None,
        "notes": [{"time": n.time, "text": n.text} for n in promotions.notes.get(model_id, [])],
    }


def _date(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(when))
