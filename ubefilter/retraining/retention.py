"""Which stored models unattended retraining lets go."""

from collections import Counter

from ubefilter.state.versions import ModelVersions

KEEP_REFITS = 5
KEEP_REFUSED = 3


def prune(versions: ModelVersions, keep_models: int) -> list[str]:
    """Each kind has its own quota, so an hour of quick refits can't push out last week's model."""
    with versions.lock():
        history = versions.history()
        lineage = history.up_to(versions.active())
        quotas = Counter(trained=keep_models, refit=KEEP_REFITS)
        quotas.update(refused=KEEP_REFUSED, refused_refit=1)
        stored = versions.ids()
        by_use = [each for each in reversed(lineage) if each in stored]
        unwanted = []
        for model_id in dict.fromkeys([*by_use, *stored]):
            if model_id in lineage:
                kind = "refit" if model_id in history.refits else "trained"
            else:
                kind = "refused_refit" if model_id in history.refits else "refused"
            quotas[kind] -= 1
            if quotas[kind] < 0 and model_id not in by_use[:2]:
                unwanted.append(model_id)
        return versions.remove(unwanted)
