"""Guards: a party that takes part in every guess, limits them, and can forget an enrolment."""

from glancekey.guard.interface import Guard
from glancekey.guard.server import Server
from glancekey.guard.tpm import Tpm

__all__ = ["Guard", "Server", "Tpm"]
