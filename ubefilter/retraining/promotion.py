"""Storing a new model with its evidence, and making it the active one if it has earned that."""

from dataclasses import dataclass, replace

from ubefilter.config.site import Config
from ubefilter.retraining.decision import Decision, Reason
from ubefilter.retraining.incumbent import Incumbent, load_incumbent
from ubefilter.retraining.labels import Labels, encode_labels
from ubefilter.retraining.retention import prune
from ubefilter.state.versions import ModelVersions


@dataclass(frozen=True, slots=True)
class Candidate:
    content: bytes
    labels: Labels
    report: bytes | None
    is_refit: bool


def store_and_promote(
    config: Config, incumbent: Incumbent, candidate: Candidate, decision: Decision
) -> Decision:
    versions, keep = ModelVersions(config), config.retraining.keep_models
    with versions.lock():
        # Activating the active model again ends the pause that a rollback began.
        activates = decision.promotes or decision.reason is Reason.UNCHANGED
        if activates and load_incumbent(config).model.id != incumbent.model.id:
            text = "Someone changed the active model during this run."
            decision = replace(decision, reason=Reason.OVERTAKEN, text=text, contests=())
            activates = False
        made = "refitted" if candidate.is_refit else "trained"
        why = "\n".join(decision.lines)
        model_id = versions.store(
            candidate.content,
            made if activates else f"{made}, not promoted: {why}",
            candidate.report,
            encode_labels(candidate.labels),
            candidate.is_refit,
        )
        if activates:
            versions.activate(model_id, f"{made}, promoted: {why}")
        prune(versions, keep)
    return decision
