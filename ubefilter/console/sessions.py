"""Who is signed in. Sessions live in memory, so a cookie is worthless once its session ends."""

import secrets
import threading
import time
from dataclasses import dataclass, field

from ubefilter.console.links import SESSION_SECONDS, Grant, Link

MAX_PER_PERSON = 50
"""With more, the oldest ends. So opening one link again and again cannot fill the memory."""
MAX_NOTICES = 5


def new_token() -> str:
    return secrets.token_urlsafe(32)


@dataclass(slots=True)
class Session:
    grant: Grant
    key: bytes
    """The one that signed links when it began."""
    link: Link | None = None
    """The one that began it, until a person has shown that it was no mail scanner."""
    has_landed: bool = False
    """Whether it has been shown its first page."""
    id: str = field(default_factory=new_token)
    csrf: str = field(default_factory=new_token)
    began: float = field(default_factory=time.time)
    notices: list[tuple[str, str]] = field(default_factory=list)

    def tell(self, text: str, kind: str = "done") -> None:
        """For the next page. The other kinds are `note` and `problem`."""
        self.notices = [*self.notices, (kind, text)][-MAX_NOTICES:]

    def take_notices(self) -> list[tuple[str, str]]:
        notices, self.notices = self.notices, []
        return notices

    @property
    def person(self) -> tuple[str, ...]:
        return self.grant.role, self.grant.name, self.grant.who

    @property
    def is_over(self) -> bool:
        return time.time() - self.began >= SESSION_SECONDS


class Sessions:
    def __init__(self) -> None:
        self._by_id: dict[str, Session] = {}
        self._lock = threading.Lock()

    def begin(self, grant: Grant, key: bytes, link: Link | None) -> Session:
        session = Session(grant, key, link)
        with self._lock:
            kept = {id: each for id, each in self._by_id.items() if not each.is_over}
            own = [id for id, each in kept.items() if each.person == session.person]
            if len(own) >= MAX_PER_PERSON:
                del kept[own[0]]
            self._by_id = kept | {session.id: session}
        return session

    def find(self, id: str, key: bytes) -> Session | None:
        session = self._by_id.get(id)
        return session if session and session.key == key and not session.is_over else None

    def end(self, session: Session) -> None:
        with self._lock:
            self._by_id.pop(session.id, None)
