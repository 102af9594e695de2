"""Stopping an enrolment or a verification from another thread."""

from glancekey.errors import Cancelled


class Cancel:
    """A one-way switch that the frame loop and the native search both watch."""

    def __init__(self) -> None:
        self.flag = bytearray(1)  # the C search reads this byte while it runs
        self.changes = 0  # that went past their last chance to be cancelled

    def set(self) -> None:
        self.flag[0] = 1

    def is_set(self) -> bool:
        return bool(self.flag[0])

    def check(self) -> None:
        if self.is_set():
            raise Cancelled("cancelled")

    def last_chance(self) -> None:
        """`check`, just before a change is stored."""
        self.check()
        self.changes += 1
