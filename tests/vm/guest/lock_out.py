"""Gives Ada as many failures in a row as the argument says, without the searches or the waits."""

import sys
from unittest import mock

from glancekey import Cancel, Store
from glancekey.store import lockout

store = Store("/var/lib/glancekey")
with store.transaction() as transaction:
    lockout.forgive(transaction, "ada")
with mock.patch.object(lockout, "_between", return_value=lockout.LONGEST_WAIT):
    for _ in range(int(sys.argv[1])):
        with lockout.attempt(store, "ada", Cancel()):
            pass
