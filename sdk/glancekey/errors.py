"""Every error that glancekey raises on purpose."""

import math


class GlancekeyError(Exception):
    """Base class. Messages name the cause and never hold a secret or a biometric."""


class NoMatch(GlancekeyError):
    """No locker opened. A wrong biometric, PIN or device secret all look the same."""


class NotLive(NoMatch):
    """A liveness check saw a spoof, broke, or was never satisfied."""


class BadCapture(GlancekeyError):
    """An image, or a set of images, cannot be used.

    `reason` is a short fixed phrase that an app can show or translate, such as "no face".
    """

    def __init__(self, reason: str, message: str | None = None) -> None:
        super().__init__(message or reason)
        self.reason = reason


class CameraError(BadCapture):
    """The camera is missing, busy or stopped delivering frames."""


class LockedOut(GlancekeyError):
    """Too many failures in a row. `retry_after` is the wait that is left, in seconds."""

    def __init__(self, retry_after: float) -> None:
        super().__init__(retry_after)
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"too many failed attempts; try again in {math.ceil(self.retry_after)} s"


class GuardError(GlancekeyError):
    """The guard did not take part. It costs no attempt, and the recovery code still works."""


class GuardUnavailable(GuardError):
    """The enrolment's guard was not given, cannot be reached, or refuses this device."""


class GuardForgot(GuardError):
    """The guard no longer has this enrolment: it was revoked or changed, or the TPM was cleared."""


class GuardLocked(GuardError, LockedOut):
    """The guard's own limit on guesses. A TPM's does not pass, so `retry_after` is infinite."""

    def __str__(self) -> str:
        if self.retry_after < math.inf:
            return f"the guard has seen {super().__str__()}"
        return "the TPM has seen too many wrong PINs; use the recovery code and change the PIN"


class RevocationPending(GuardError):
    """The record is gone from this store, but copies open until its guard has been told."""


class Cancelled(GlancekeyError):
    """The caller cancelled the operation."""


class BadInput(GlancekeyError, ValueError):
    """An argument is malformed or past a stated limit."""


class UnknownUser(GlancekeyError):
    """The store has no enrolment under this name."""


class AlreadyEnrolled(GlancekeyError):
    """The store already has an enrolment under this name."""


class WrongKey(GlancekeyError):
    """The key does not belong to the user's current enrolment, or cannot make this change."""


class UnknownSecret(GlancekeyError):
    """The user has no sealed secret under this name."""


class SecretsRemain(GlancekeyError):
    """Revoking would make sealed secrets unreadable for good."""


class DamagedRecord(GlancekeyError):
    """Stored data was changed, cut short or moved between users."""


class StoreError(GlancekeyError):
    """The store cannot be opened, read or written. Nothing in it is lost."""


class Unsynced(StoreError):
    """The change was made, but the disk failed to confirm it, so a power cut could undo it."""


class BadBundle(GlancekeyError):
    """A bundle is missing, changed, or not the one that a record needs."""


class ModelError(GlancekeyError):
    """A model file is missing, changed or cannot be run."""


class DeviceUnavailable(GlancekeyError):
    """The device that was asked for is unknown, or absent from this machine."""
