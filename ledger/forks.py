"""Tells objects that hold connections, locks or threads when the process forks."""

import os
from typing import Protocol
from weakref import WeakSet


class Watcher(Protocol):
    def before_fork(self) -> None: ...
    def after_fork(self, *, child: bool) -> None: ...


_watchers: WeakSet[Watcher] = WeakSet()
watch = _watchers.add


def _before() -> None:
    for watcher in list(_watchers):
        watcher.before_fork()


def _after(*, child: bool) -> None:
    for watcher in list(_watchers):
        watcher.after_fork(child=child)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(child=False),
        after_in_child=lambda: _after(child=True),
    )
