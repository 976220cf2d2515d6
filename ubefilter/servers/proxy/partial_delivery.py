"""Recipients that an LMTP server refused while it delivered the same message to others.

SMTP has one reply for all recipients, so that sender is told to try again. If the refusal lasts,
as with a full mailbox, the others would get a copy at every try. So on the next try a refused
recipient gets a transaction of its own. Forgetting one costs a duplicate and no more.
"""

MAX_REFUSED = 10_000


class RefusedRecipients:
    def __init__(self) -> None:
        self._oldest_first: dict[int, None] = {}

    def add(self, sender: str, recipient: str) -> None:
        self._oldest_first[hash((sender, recipient))] = None
        if len(self._oldest_first) > MAX_REFUSED:
            del self._oldest_first[next(iter(self._oldest_first))]

    def discard(self, sender: str, recipient: str) -> None:
        self._oldest_first.pop(hash((sender, recipient)), None)

    def holds(self, sender: str, recipient: str) -> bool:
        return hash((sender, recipient)) in self._oldest_first
