"""Locks that belong to an estimator, and that neither its copies nor a forked child inherit."""

import os
import threading
import weakref
from contextlib import AbstractContextManager
from typing import NamedTuple


class Locks(NamedTuple):
    """`changing` is held throughout a change, and `observing` only briefly, and never first."""

    changing: AbstractContextManager[object]
    observing: AbstractContextManager[object]


_LOCKS = weakref.WeakKeyDictionary[object, Locks]()
os.register_at_fork(after_in_child=_LOCKS.clear)


def locks_of(owner: object) -> Locks:
    """The same each time."""
    return _LOCKS.get(owner) or _LOCKS.setdefault(
        owner, Locks(threading.RLock(), threading.RLock())
    )
