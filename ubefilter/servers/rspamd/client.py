"""Asking a running daemon for its verdict."""

import http.client
import json
from contextlib import closing

from ubefilter.config.address import Address
from ubefilter.servers.sockets import connect

MAX_REPLY_BYTES = 64 * 1024


def ask_rspamd(address: Address, raw: bytes, recipient: str, timeout: float = 30) -> str:
    """The symbols as text, which from ubefilter name its model. Any fault is an OSError."""
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = connect(address, timeout)
        try:
            connection.request("POST", "/checkv2", raw, {"Rcpt": recipient})
            answer = json.loads(connection.getresponse().read(MAX_REPLY_BYTES))
            if "error" in answer:
                raise ConnectionError(answer["error"])
            return json.dumps(answer["symbols"])
        except (http.client.HTTPException, ValueError, LookupError, TypeError) as error:
            raise ConnectionError("that is not rspamd's protocol") from error
