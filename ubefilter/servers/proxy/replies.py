"""SMTP replies, and the proxy's own. Whatever is no fault of the sender's is temporary."""

from msgspec import Struct


class Reply(Struct, frozen=True):
    code: int
    text: str
    """Printable ASCII, with LF between the lines of a long reply."""

    @property
    def ok(self) -> bool:
        """Not any 2xx: a 220 greets and a 221 says goodbye, and neither takes a message."""
        return 250 <= self.code < 260

    @property
    def permanent(self) -> bool:
        return self.code >= 500

    def __bytes__(self) -> bytes:
        if "\n" not in self.text:
            return f"{self.code} {self.text}\r\n".encode()
        *first, last = self.text.split("\n")
        lines = [f"{self.code}-{line}\r\n" for line in first]
        return f"{''.join(lines)}{self.code} {last}\r\n".encode()

    def __str__(self) -> str:
        return f"{self.code} {self.text}".replace("\n", " ")


class Refusal(Exception):
    """Ends a command early with this reply."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


OK = Reply(250, "2.0.0 Ok")
HELP = Reply(214, "2.0.0 See RFC 5321")
CANNOT_VERIFY = Reply(252, "2.0.0 Send some mail and see")
SEND_DATA = Reply(354, "End data with <CR><LF>.<CR><LF>")

# 421 also closes the connection (RFC 5321 3.8).
CLOSING = Reply(421, "4.3.2 Closing this connection; try again")
TOO_BUSY = Reply(421, "4.3.2 Too many connections; try again later")
TIMED_OUT = Reply(421, "4.4.2 Timed out")
NO_PROGRESS = Reply(421, "4.7.0 Too many commands without mail")
LOCAL_FAULT = Reply(421, "4.3.0 Local error; try again later")

DOWNSTREAM_FAULT = Reply(451, "4.4.1 The next mail server is unavailable; try again later")
OFFER_WITHDRAWN = Reply(451, "4.3.3 The next mail server has changed; connect again")
PARTLY_DELIVERED = Reply(451, "4.2.0 Not every recipient could take the message; try again")
MAIL_DEFERRED = Reply(451, "4.5.0 MAIL was deferred; try again later")
NO_RECIPIENTS_YET = Reply(451, "4.5.0 No recipient was accepted; try again later")
CLIENT_TOO_BUSY = Reply(451, "4.7.0 Too many messages at once from your address")
NO_STORAGE = Reply(452, "4.3.1 Out of storage; try again later")
TOO_MANY_RECIPIENTS = Reply(452, "4.5.3 Too many recipients; send to this one separately")

LMTP_FORBIDDEN = Reply(500, "5.5.1 LMTP is for trusted peers only")
UNKNOWN_COMMAND = Reply(500, "5.5.2 Command not recognized")
BAD_SYNTAX = Reply(501, "5.5.4 Syntax error in the arguments")
NO_TLS = Reply(502, "5.5.1 STARTTLS is not available")
NEED_HELLO = Reply(503, "5.5.1 Send EHLO first")
NEED_MAIL = Reply(503, "5.5.1 Send MAIL first")
NEED_RCPT = Reply(503, "5.5.1 No recipient was accepted")
IN_TRANSACTION = Reply(503, "5.5.1 A transaction is in progress")
XFORWARD_FORBIDDEN = Reply(550, "5.7.0 XFORWARD is for trusted peers only")
RELAY_DENIED = Reply(550, "5.7.1 Relay access denied")
TOO_BIG = Reply(552, "5.3.4 The message is too big")
LOOPING = Reply(554, "5.4.6 Too many Received headers; the message is looping")
UNKNOWN_PARAMETER = Reply(555, "5.5.4 Unsupported parameter")
