"""Telling that ham and spam were exchanged. No comparison of errors can: it uses those labels."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ubefilter.config.site import Config
from ubefilter.mailboxes.roles import Role, folder_roles
from ubefilter.mailboxes.tally import printable
from ubefilter.model.evaluation import Evaluation, evaluate
from ubefilter.retraining.incumbent import Incumbent
from ubefilter.retraining.site_mail import SiteMail

SAMPLE = 300
"""Messages of each class on which the incumbent gives its opinion."""
LEANING_AUC = 0.4
INVERTED_AUC = 0.25
WHOLLY_INVERTED_AUC = 0.1
MANY_REPLIES = 0.25
"""A share that spam posing as replies does not reach."""
MIN_GAP = 0.1
"""Between two shares of mail, for the gap to count as evidence."""

_ADVICE = "Check that `ham` and `spam` under [training] are the right way round."


def find_swap(config: Config, mail: SiteMail, incumbent: Incumbent) -> str | None:
    """Why the labels look swapped, if they do."""
    junk = _junk_folders(config.training.ham)
    if junk and not _junk_folders(config.training.spam):
        return f"{printable(str(junk[0]))} is named as good mail, but is a Junk folder. {_ADVICE}"
    ham, spam = ([item for item in mail.items if item.is_spam == label] for label in (False, True))
    known = incumbent.labels or {}
    if all(sum(known.get(i.key) == i.is_spam for i in own) > len(own) / 2 for own in (ham, spam)):
        return None
    # Replies are mostly good mail in any language, so they outrank a model that can't read it.
    ham_replies, spam_replies = (sum(i.is_reply for i in own) / len(own) for own in (ham, spam))
    if ham_replies >= MANY_REPLIES and _far_above(ham_replies, spam_replies):
        return None
    sample = {item.key for own in (ham, spam) for item in own[:: len(own) // SAMPLE + 1]}
    opinion = evaluate(incumbent.model, config.costs, mail.only(sample), config.limits)
    tagged = opinion.tagged
    if _is_backwards(opinion, are_names_right=bool(_junk_folders(config.training.spam))):
        return (
            f"{incumbent.name} flags {tagged.fp_rate:.0%} of the good mail and only "
            f"{tagged.recall:.0%} of the spam. {_ADVICE}"
        )
    can_tell = opinion.auc >= 1 - INVERTED_AUC
    # Some spam poses as a reply, so a few accuse only if the incumbent has nothing to say.
    if _far_above(spam_replies, ham_replies) and (spam_replies >= MANY_REPLIES or not can_tell):
        return (
            f"{spam_replies:.0%} of the spam is replies, and only {ham_replies:.0%} of the good "
            f"mail. {_ADVICE}"
        )
    if not can_tell:
        print(
            f"warning: {incumbent.name} can't tell your spam from your good mail, so a swap "
            f"would go unnoticed. {_ADVICE}",
            file=sys.stderr,
        )
    return None


def _is_backwards(opinion: Evaluation, are_names_right: bool) -> bool:
    of_ham, of_spam = opinion.tagged.fp_rate, opinion.tagged.recall
    # A model that merely does not know the language flags much of both classes, or little.
    if of_ham < of_spam + MIN_GAP:
        return False
    if not are_names_right:
        return opinion.auc <= LEANING_AUC
    # It takes more to overrule a spam path that is called Junk.
    return opinion.auc <= (INVERTED_AUC if _far_above(of_ham, of_spam) else WHOLLY_INVERTED_AUC)


def _far_above(share: float, other: float) -> bool:
    return share >= max(2 * other, other + MIN_GAP)


def _junk_folders(paths: Sequence[Path]) -> list[Path]:
    folders = (path.parent if path.name in ("cur", "new") else path for path in paths)
    return [folder for folder in folders if Role.JUNK in folder_roles(folder.name)]
