"""What is kept on disk: one SQLite file, and the failure counts beside it."""

from glancekey.store.queries import Enrolment, Transaction
from glancekey.store.store import Store

__all__ = ["Enrolment", "Store", "Transaction"]
