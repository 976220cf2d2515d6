"""How much each label counts. Most mail lies where it does only because the filter put it there.

So what a person did counts fully, mail that was left in place counts little, and a label that
only repeats our own verdict counts for nothing once there is any reason to doubt it.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from ubefilter.model.model import REQUIRED
from ubefilter.retraining.examples import Examples, Flags, Floats
from ubefilter.retraining.label_checks import leaning
from ubefilter.retraining.resemblance import SAME_TEXT
from ubefilter.state.store.records import ESTABLISHED_SECONDS, Origin, Record

WEIGHTS = {
    Origin.CORRECTION: 1.0,
    Origin.FILED: 1.0,
    Origin.ARCHIVE: 1.0,
    Origin.KEPT: 0.5,
    Origin.READ: 0.07,
    Origin.FLAGGED: 0.05,
}
DOUBTED = -1.0
"""In place of a weight: the message is neither learnt nor tested on. Weight 0 is tested on."""

MAX_MOVES = 500
"""The latest that are compared with the other mail."""
REGULAR = 3
"""Messages from one address. Spam seldom comes from the same one twice; a newsletter does."""
SPREAD = 0.1
"""Copies of a message are all about as like it. What it imitates is less like it than that."""
MAX_SUSPECTS, MIN_SLIPS, CARELESS = 3, 3, 0.5
"""Of the users who junk the most, one is careless if so many, and this share, look good."""
SLIP_BELOW = 0.85
"""A message looks good if it leans less to spam than this quantile of the good mail does."""
LOOKALIKES = 0.25
"""The most that the near-copies which a move does not overrule may weigh against it, together."""


def weigh_labels(examples: Examples, trust_flagged: bool) -> Floats:
    weights = np.array([WEIGHTS[each.origin] for each in examples.records])
    flagged, is_personal = examples.have(Origin.FLAGGED), _personal(examples)
    weights[is_personal] = DOUBTED
    if trust_flagged:
        weights[flagged] = WEIGHTS[Origin.ARCHIVE]
    else:
        _distrust_flagged(examples, weights)
    # That user's later mail from the sender is tagged for them alone, and is no second voice.
    senders = np.array([each.sender for each in examples.records], np.int64)
    disliked = senders[is_personal & examples.is_spam & (senders != 0)]
    weights[flagged & np.isin(senders, disliked)] = DOUBTED
    _let_moves_outweigh(examples, weights)
    return weights


def _personal(examples: Examples) -> Flags:
    """The labels that speak for one user alone, since no other user has seconded them."""
    records, is_careless = examples.records, _careless(examples)
    is_personal = np.array([each.is_personal for each in records], np.bool_) | is_careless
    owners = np.array([each.owner for each in records])
    # Or a hijacker who rescues all his spam would sooner or later be seconded by a slip.
    is_heard = ~np.isin(owners, owners[is_careless])
    for row in np.flatnonzero(is_personal & (is_heard | examples.is_spam))[-MAX_MOVES:].tolist():
        word, (near, shares) = records[row], examples.resemblance.near(row)
        alike = near[shares >= SAME_TEXT].tolist()
        if not word.is_spam:
            alike += _counterpart(examples, owners, row)
        is_personal[row] = not any(
            other.is_deliberate and other.is_spam == word.is_spam and other.owner != word.owner
            for other in (records[each] for each in alike if is_heard[each])
        )
    return is_personal


def _counterpart(examples: Examples, owners: NDArray[np.str_], row: int) -> list[int]:
    """The message of another user that is most like this one, if it is so the other way too.

    Many a newsletter has a new address for each issue. Rescued spam is nearer to other spam, and
    one rescue of another user's can second no more than one of this user's.
    """
    nearest, is_own = examples.resemblance.nearest, owners == owners[row]
    other = nearest(row, np.flatnonzero(~is_own))
    # The admin may have taught thousands of good messages, and one of those is bound to be near.
    if other is None or not examples.records[other].is_a_users_word:
        return []
    return [other] if nearest(other, np.flatnonzero(is_own)) == row else []


def _careless(examples: Examples) -> Flags:
    """All the spam of a user who junks much good mail. It must neither teach nor stop a run."""
    is_spam, found = examples.is_spam, np.zeros_like(examples.is_spam)
    owners = np.array([each.owner for each in examples.records])
    is_junked = is_spam & examples.is_deliberate & (owners != "")
    if len(set(owners[~is_spam])) < 2:
        return found
    for owner, count in Counter(owners[is_junked].tolist()).most_common(MAX_SUSPECTS):
        own = is_junked & (owners == owner)
        if count >= MIN_SLIPS and np.count_nonzero(is_spam & ~own) >= MIN_SLIPS:
            scores = leaning(examples, ~own)
            line = np.quantile(scores[~is_spam], SLIP_BELOW)
            slips = np.flatnonzero(own & (scores < line))[-MAX_MOVES:]
            # The copies of one campaign are one slip, or its first victim would not be believed.
            if len(slips) >= CARELESS * min(count, MAX_MOVES):
                found |= own & (len(examples.resemblance.one_of_each(slips)) >= MIN_SLIPS)
    return found


def _distrust_flagged(examples: Examples, weights: Floats) -> None:
    """Good mail that nobody rescues from Junk must not be learnt as spam, issue after issue."""
    records, flagged = examples.records, examples.have(Origin.FLAGGED)
    repeats = Counter(each.sender for each in records if each.origin is Origin.FLAGGED)
    others = [records[row] for row in np.flatnonzero(~flagged & (weights > 0)).tolist()]
    rescued = {each.sender for each in others if not each.is_spam and each.origin <= Origin.KEPT}
    accused = {each.sender for each in others if each.is_spam}
    for row in np.flatnonzero(flagged).tolist():
        sender = records[row].sender
        if sender and sender not in accused and sender in rescued:
            weights[row] = DOUBTED
        elif sender and sender not in accused and repeats[sender] >= REGULAR:
            weights[row] = 0
    # The active model has changed its mind, and nobody else ever said that this is spam.
    weights[flagged & (weights > 0) & (examples.margins < -REQUIRED / 2)] = 0


def _let_moves_outweigh(examples: Examples, weights: Floats) -> None:
    records = examples.records
    written = Counter((each.sender, each.is_spam) for each in records if each.sender)
    moves = np.flatnonzero(examples.is_deliberate & (weights > 0)).tolist()
    moves.sort(key=lambda row: records[row].changed)
    for row in moves[-MAX_MOVES:]:
        move = records[row]
        near, shares = examples.resemblance.near(row)
        as_near_as_any, lookalikes = shares.max(initial=0) - SPREAD, []
        for other, share in zip(near.tolist(), shares.tolist(), strict=True):
            left = records[other]
            if left.is_deliberate or left.is_spam == move.is_spam or weights[other] == DOUBTED:
                continue
            is_old, is_stranger = _came_long_before(left, move), left.sender != move.sender
            if is_old and is_stranger:
                continue
            # What a wave imitates came before it, or comes from a sender who often writes.
            is_settled = is_old or (is_stranger and written[left.sender, left.is_spam] >= REGULAR)
            if share >= max(as_near_as_any, SAME_TEXT if is_settled else 0):
                weights[other] = DOUBTED
            else:
                lookalikes.append(other)
        if (total := weights[lookalikes].sum()) > LOOKALIKES:
            weights[lookalikes] *= LOOKALIKES / total


def _came_long_before(record: Record, move: Record) -> bool:
    if record.arrived is None or move.arrived is None:
        return False
    return record.arrived < move.arrived - ESTABLISHED_SECONDS
