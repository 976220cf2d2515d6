"""Taking the site's `[costs]` out of a format 1 model into which `retrain` once copied them.

Left there, a key would go on working after the admin had deleted it. The file does not say
whether `retrain` or `train` wrote it, and `train` means its costs to stay. The folder of stored
models does say: only `retrain` keeps labels and a report there, and the history notes each run.
"""

import os
from dataclasses import replace
from pathlib import Path

import msgspec

from ubefilter.config.costs import Costs
from ubefilter.model.choice import overlay
from ubefilter.model.model import Model

TYPED_DECIMALS = 4
"""A spam rate with more was counted by `retrain`, not typed by the admin, and so it stays."""


class _Note(msgspec.Struct):
    text: str


class _History(msgspec.Struct):
    activated: list[str] = []
    refits: list[str] = []
    notes: dict[str, list[_Note]] = {}


class _Recipe(msgspec.Struct):
    costs: Costs = Costs()


def without_site_costs(model: Model, folder: Path) -> Model:
    """The model with its recipe's costs alone, if `retrain` stored it in this folder."""
    may_hold_them = model.format_version == 1 and not model.is_starter and model.costs != Costs()
    if not (may_hold_them and _was_retrained(model.id, folder)):
        return model
    rate = model.costs.spam_rate
    counted = None if rate is None or round(rate, TYPED_DECIMALS) == rate else rate
    recipe = msgspec.json.decode(model.provenance.recipe or "{}", type=_Recipe)
    return replace(model, costs=overlay(Costs(spam_rate=counted), recipe.costs))


def _was_retrained(model_id: str, folder: Path) -> bool:
    try:
        history = msgspec.json.decode((folder / "history.json").read_bytes(), type=_History)
    except (OSError, ValueError, RecursionError):
        history = _History()
    if model_id in history.refits and model_id in history.activated:
        # A quick run passes on the costs of the model that it started from.
        earlier = history.activated[: history.activated.index(model_id)]
        model_id = next((each for each in earlier[::-1] if each not in history.refits), model_id)
    notes = history.notes.get(model_id, [])
    # An admin brought it as a file. A later run may have added labels and notes all the same.
    if notes and notes[0].text.startswith(("copied from ", "found at ")):
        return False
    return any(note.text.startswith(("trained, ", "refitted, ")) for note in notes) or any(
        os.path.lexists(folder / f"{model_id}{ending}") for ending in (".labels", ".html")
    )
