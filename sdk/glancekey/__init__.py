"""Cryptographic keys from a face or an iris, with no stored template."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# The runtimes read these once, when they are first imported; their API switches come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

from glancekey.errors import (
    AlreadyEnrolled,
    BadBundle,
    BadCapture,
    BadInput,
    CameraError,
    Cancelled,
    DamagedRecord,
    DeviceUnavailable,
    GlancekeyError,
    GuardError,
    GuardForgot,
    GuardLocked,
    GuardUnavailable,
    LockedOut,
    ModelError,
    NoMatch,
    NotLive,
    RevocationPending,
    SecretsRemain,
    StoreError,
    UnknownSecret,
    UnknownUser,
    Unsynced,
    WrongKey,
)

if TYPE_CHECKING:
    from glancekey.bundle import Bundle
    from glancekey.cancel import Cancel
    from glancekey.enroller import Enroller
    from glancekey.keys import Key
    from glancekey.pipeline.frames import Hint
    from glancekey.store import Store
    from glancekey.vault import Vault
    from glancekey.verifier import Verifier

__version__ = "0.1.0"
__all__ = [
    "AlreadyEnrolled",
    "BadBundle",
    "BadCapture",
    "BadInput",
    "Bundle",
    "CameraError",
    "Cancel",
    "Cancelled",
    "DamagedRecord",
    "DeviceUnavailable",
    "Enroller",
    "GlancekeyError",
    "GuardError",
    "GuardForgot",
    "GuardLocked",
    "GuardUnavailable",
    "Hint",
    "Key",
    "LockedOut",
    "ModelError",
    "NoMatch",
    "NotLive",
    "RevocationPending",
    "SecretsRemain",
    "Store",
    "StoreError",
    "UnknownSecret",
    "UnknownUser",
    "Unsynced",
    "Vault",
    "Verifier",
    "WrongKey",
]

# Loaded on first use, so that `glancekey users` does not pay for OpenCV and a runtime.
_MODULES = {
    "Bundle": "bundle",
    "Cancel": "cancel",
    "Enroller": "enroller",
    "Hint": "pipeline.frames",
    "Key": "keys",
    "Store": "store",
    "Vault": "vault",
    "Verifier": "verifier",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'glancekey' has no attribute {name!r}")
    return getattr(import_module(f"glancekey.{_MODULES[name]}"), name)
