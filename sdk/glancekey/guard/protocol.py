"""What a device and a guard server agree on. docs/format.md has the messages."""

import ipaddress
import re
import struct

from glancekey.formats import wire

PORT = 8471
TOKEN = re.compile(r"gk1_[A-Za-z0-9_-]{43}")


def login_message(guard: bytes, latch_id: bytes, serial: int) -> bytes:
    """Signed, it forgives the guesses up to this one. So a replay forgives nothing new."""
    return wire.text("glancekey guard login") + guard + latch_id + struct.pack("<Q", serial)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
