"""The last quick run's refusal, so that the same mail is not refitted every few minutes."""

import hashlib
from contextlib import suppress

import msgspec

from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.files import write_atomically
from ubefilter.retraining.decision import Decision
from ubefilter.retraining.incumbent import Incumbent
from ubefilter.retraining.site_mail import SiteMail

_FILE = "models/last-refusal.json"


class _Refusal(msgspec.Struct):
    inputs: str
    decision: Decision


def _inputs(config: Config, incumbent: Incumbent, mail: SiteMail) -> str:
    items = sorted((item.key, item.is_spam, item.is_learnt) for item in mail.items)
    settings = (config.costs, config.training.ham, config.training.spam, config.retraining)
    return hashlib.sha256(repr((incumbent.model.id, settings, items)).encode()).hexdigest()


def recall(config: Config, incumbent: Incumbent, mail: SiteMail) -> Decision | None:
    try:
        last = msgspec.json.decode((config.state_dir / _FILE).read_bytes(), type=_Refusal)
    except (OSError, ValueError, RecursionError):
        return None
    return last.decision if last.inputs == _inputs(config, incumbent, mail) else None


def remember(config: Config, incumbent: Incumbent, mail: SiteMail, decision: Decision) -> None:
    content = msgspec.json.encode(_Refusal(_inputs(config, incumbent, mail), decision))
    # It only saves work.
    with suppress(UbefilterError):
        write_atomically(config.state_dir / _FILE, content)
