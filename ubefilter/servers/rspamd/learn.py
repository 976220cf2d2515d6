"""/learnspam and /learnham: a message that is recorded as `ubefilter learn` would."""

import io
import json
from http import HTTPStatus

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.arrival import MAX_FIELDS
from ubefilter.mailboxes.delivery import delivered_to
from ubefilter.mailboxes.roles import folder_names
from ubefilter.mailboxes.tally import Tally
from ubefilter.message.headers import split_message
from ubefilter.policy.judge import Judge
from ubefilter.policy.log import log
from ubefilter.servers.rspamd.request import Refusal
from ubefilter.servers.service import Service
from ubefilter.servers.spool import Spool
from ubefilter.state.store.change import Label, checked_user
from ubefilter.state.store.sources import STDIN, messages_to_learn
from ubefilter.state.store.store import Outcome, record


def learn(service: Service, kind: str, user: str, spool: Spool) -> bool:
    """Runs in a thread. `kind` is spam or ham. False if the store had this correction already."""
    try:
        user = user and checked_user(user)
    except UbefilterError:
        raise Refusal("Deliver-To or User is not an address or a login") from None
    if spool.overflow:
        raise Refusal("there is no room to hold the message", HTTPStatus.SERVICE_UNAVAILABLE)
    try:
        with service.turn(spool.size):
            user, outcomes = service.run(_record, Label(kind), spool.read(), user)
    except Exception as error:
        log(f"learn={kind} user={json.dumps(user)} failed: {error}")
        raise Refusal("learning failed; see the log", HTTPStatus.SERVICE_UNAVAILABLE) from error
    if not outcomes:
        raise Refusal("the request's body is not a message")
    log(f"learn={kind} user={json.dumps(user)}: {', '.join(outcomes)}")
    return outcomes != [Outcome.KNOWN]


def _record(judge: Judge, label: Label, raw: bytes, user: str) -> tuple[str, list[Outcome]]:
    # The admin's job may pass on what users junked, and one user must not speak for the site.
    # Postfix writes the alias in X-Original-To, above the mailbox.
    fields = [each for each in split_message(raw, MAX_FIELDS)[0] if each[0] != b"x-original-to"]
    user = user or next(iter(delivered_to(fields)), "")
    names = folder_names(judge.config)
    messages = messages_to_learn([STDIN], io.BytesIO(raw), label, False, names, Tally())
    return user, list(record(judge.config, label, messages, user))
