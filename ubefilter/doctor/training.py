"""Whether retraining has its mailboxes and its recipe."""

from collections.abc import Iterator

from ubefilter.config.site import Config
from ubefilter.doctor.finding import Check, Finding
from ubefilter.mailboxes.named import LabelledPaths
from ubefilter.mailboxes.roles import folder_names

TRAINING = Check("training")


def check_training(config: Config) -> Iterator[Finding]:
    settings = config.training
    if settings.recipe is not None:
        # It brings in the learners, which take seconds to import.
        from ubefilter.trainer.recipe import load_recipe

        load_recipe(settings.recipe)
    if settings.ham and settings.spam:
        paths = LabelledPaths(settings.ham, settings.spam, folder_names(config), await_junk=True)
        yield TRAINING.ok(f"{'; '.join(paths.notes) or 'every mailbox that is named is there'}.")
    else:
        yield TRAINING.warning(
            f"no mailbox of {'spam' if settings.ham else 'good mail'} is named, so retraining "
            "has only corrections to learn it from.",
            "Set ham and spam under [training].",
        )
