"""Messages sealed with a key that holds for one connection. The other half is channel.js.

Each side sends a random nonce. The key is an HMAC of both and the port under the pairing's
secret, so whoever can seal a record knows the secret, and whoever relays one cannot read it.
"""

import hmac
import itertools
import json
import secrets
import struct
import threading
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from websockets.sync.connection import Connection

from postroom.model.errors import LimitExceeded

NONCE_BYTES = 32
RECORD_BYTES = 1 << 20
SEALED_RECORD_BYTES = RECORD_BYTES + 16
MESSAGE_BYTES = 256 << 20
_FROM_POSTROOM, _FROM_ADDON = 0, 1


class Channel:
    """`receive` raises InvalidTag or ValueError for what the add-on cannot have sent."""

    def __init__(self, connection: Connection, secret: str, port: int, timeout: float) -> None:
        self._connection = connection
        theirs = connection.recv(timeout)
        if not isinstance(theirs, bytes) or len(theirs) != NONCE_BYTES:
            raise ValueError("not a nonce")
        ours = secrets.token_bytes(NONCE_BYTES)
        connection.send(ours)
        context = f"postroom link {port} ".encode() + theirs + ours
        self._cipher = AESGCM(hmac.digest(secret.encode(), context, "sha256"))
        self._sent, self._received = itertools.count(), itertools.count()
        self._sending = threading.Lock()

    def send(self, message: Any) -> None:
        data = json.dumps(message, allow_nan=False).encode()
        if len(data) > MESSAGE_BYTES:
            raise LimitExceeded(f"Thunderbird takes at most {MESSAGE_BYTES >> 20} MB at once.")
        with self._sending:
            # A record that is not full ends its message.
            for start in range(0, len(data) + 1, RECORD_BYTES):
                place = struct.pack(">IQ", _FROM_POSTROOM, next(self._sent))
                piece = data[start : start + RECORD_BYTES]
                self._connection.send(self._cipher.encrypt(place, piece, None))

    def receive(self, timeout: float | None = None) -> Any:
        data = bytearray()
        while len(data) <= MESSAGE_BYTES:
            place = struct.pack(">IQ", _FROM_ADDON, next(self._received))
            piece = self._cipher.decrypt(place, self._connection.recv(timeout, decode=False), None)
            data += piece
            if len(piece) < RECORD_BYTES:
                try:
                    return json.loads(data)
                except RecursionError:
                    raise ValueError("nested too deeply") from None
        raise ValueError("too large")
