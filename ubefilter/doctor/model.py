"""Whether the model suits the site's costs, and is the site's own and recent."""

import time
from collections.abc import Iterator

from ubefilter.doctor.finding import Check, Finding
from ubefilter.model.advice import NOT_YET_RATED, catches_next_to_nothing, is_rated, named, warnings
from ubefilter.model.choice import Vertex
from ubefilter.model.locate import ACTIVE
from ubefilter.policy.judge import Judge

MODEL = Check("model")
OLD_DAYS = 30


def _action(verb: str, vertex: Vertex) -> str:
    if vertex.flags_nothing or vertex.flags_everything:
        return f"{verb} {'nothing' if vertex.flags_nothing else 'everything'}"
    return f"{verb} with {named(vertex)}"


def check_model(judge: Judge) -> Iterator[Finding]:
    model, config, choice = judge.model, judge.config, judge.choice
    rejecting = _action("rejects", choice.reject) if choice.reject else "never rejects"
    yield MODEL.ok(f"{model.id} loads. It {_action('tags', choice.tag)}, and {rejecting}.")
    days = (time.time() - model.created) / 86400
    first = "Run" if config.training.ham else "Name your mailboxes under [training], and run"
    if not is_rated(model):
        yield MODEL.warning(
            f"this is the starter model, with your corrections learnt. {NOT_YET_RATED}",
            f"{first} `ubefilter retrain`, which says how much more mail it needs.",
        )
    elif model.is_starter:
        yield MODEL.warning(
            "this is the starter model, which knows nothing of your mail.",
            f"{first} `ubefilter retrain`.",
        )
    elif days > OLD_DAYS:
        yield MODEL.warning(
            f"it is {days:.0f} days old.",
            "See why in `ubefilter models` and `journalctl -u ubefilter-retrain`.",
        )
    if config.model is not None and (config.state_dir / ACTIVE).is_symlink():
        yield MODEL.warning(
            "the key `model` names a file, so retraining changes nothing that is served.",
            "Remove the key to serve the active model.",
        )
    if useless := catches_next_to_nothing(model, choice):
        yield MODEL.warning(useless.text, useless.remedy)
    # The starter's thin evidence has the same remedy as the starter itself.
    if is_rated(model) and (not model.is_starter or choice.costs != model.choose().costs):
        for warning in warnings(model, choice):
            if warning != str(useless):
                yield MODEL.warning(warning)
