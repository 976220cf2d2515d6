"""Once the site agrees that a campaign was spam, its unread copies move to Junk by themselves."""

import time
from collections import defaultdict
from contextlib import closing

from ubefilter.config.patterns import parse_address_pattern
from ubefilter.config.site import Config
from ubefilter.dovecot.mover import Mover
from ubefilter.history.database import Database, has_database
from ubefilter.history.messages import History, Search
from ubefilter.history.rows import Row, header_facts, time_of
from ubefilter.history.scope import Scope
from ubefilter.mailboxes.identity import identity
from ubefilter.policy.matching import address_patterns
from ubefilter.policy.verdict import Action, Reason
from ubefilter.pullback.actions import Actions
from ubefilter.pullback.campaign import may_follow, resembles, with_text
from ubefilter.pullback.journal import Journal, editing, key, read_journal
from ubefilter.pullback.mailboxes import Delivered
from ubefilter.state.people import LivePeople, People
from ubefilter.state.store.reports import agreed_spam

HOURS = 48
LATE_SECONDS = 900
"""A message may reach its mailbox this long after its verdict, so it is looked for again."""

_SCOPE = Scope("ubefilter")


def follow(
    config: Config, mover: Mover | None = None, dry_run: bool = False
) -> tuple[list[Delivered], list[str]]:
    """Gives the copies that moved, and the faults."""
    now = time.time()
    if config.policy.shadow or not config.pull_back.automatic or not has_database(config):
        return [], []
    if not (reported := {identity(x).hex(): x for x in agreed_spam(config, now - HOURS * 3600)}):
        return [], []
    with closing(Database(config)) as database:
        actions = Actions(database, _SCOPE, mover)
        if dry_run:
            campaigns = _campaigns(actions, config, reported, read_journal(config), now)
            return [each for copies in campaigns.values() for each in copies], actions.faults
        moved = []
        with editing(config) as (journal, save):
            for cause, copies in _campaigns(actions, config, reported, journal, now).items():
                if went := actions.junk(cause, copies, journal, save, only_unseen=True):
                    actions.log(f"moved {len(went):,} unread copies of {cause} to Junk")
                moved += went
            if not actions.faults:
                journal.followed = dict.fromkeys(reported, now - LATE_SECONDS)
                save()
        return moved, actions.faults


def _campaigns(
    actions: Actions, config: Config, reported: dict[str, bytes], journal: Journal, now: float
) -> dict[str, list[Delivered]]:
    """The copies to move, under the id of a message of their campaign."""
    oldest = now - HOURS * 3600
    undone = {each.id for each in journal.moves.values() if each.is_undone}
    restored = [row for id in undone if time_of(id) >= oldest and (row := actions.history.get(id))]
    campaigns = [
        (spam, max(journal.followed.get(name, oldest), oldest))
        for name, raw in reported.items()
        # Whoever brought a copy back has spoken against the campaign.
        if (spam := _as_row(raw, actions.history, config)).sketch
        and not any(resembles(spam, row) for row in restored)
    ]
    since = min((start for _, start in campaigns), default=now)
    rows, causes = [], {}
    firsts: dict[bytes, str] = {}
    search = Search(actions=(Action.ACCEPT,), reasons=(Reason.CONTENT,), since=since)
    for row in actions.history.stream(search):
        for spam, start in campaigns:
            if row.time >= start and resembles(spam, row) and may_follow(spam, row):
                rows.append(row)
                # Reports of one campaign make one pull-back, which is undone as one.
                first = next(each for each, _ in campaigns if resembles(each, spam))
                causes[row.id] = firsts.setdefault(first.sketch, first.id or row.id)
                break
    found, people = defaultdict(list), LivePeople(config).current()
    for each in actions.mailboxes.find(rows):
        is_new = key(each.row.id, each.copy.user) not in journal.moves
        if is_new and not (each.role or each.copy.is_seen or _is_exempt(each, config, people)):
            found[causes[each.row.id]].append(each)
    return found


def _as_row(raw: bytes, history: History, config: Config) -> Row:
    """A user can report any text under any header, so the history must bear the header out."""
    own = with_text(Row("", Action.ACCEPT, "", author=header_facts(raw).author), raw, config.limits)
    recorded = history.of_delivered(raw)
    return recorded if recorded and resembles(recorded, own) else own


def _is_exempt(each: Delivered, config: Config, people: People) -> bool:
    """Such as abuse@, whose copy is filtered only because others got the message too."""
    exempt = {parse_address_pattern(entry) for entry in config.policy.exempt_recipients}
    return any(
        exempt.intersection(address_patterns(recipient, config.policy.recipient_delimiter))
        for recipient in each.row.recipients
        if each.mailbox in people.reached_by(recipient)
    )
