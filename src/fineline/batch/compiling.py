"""Telling the user why the very first run is slow."""

from collections.abc import Callable
from typing import Any

from numba.core import event


class _Announcer(event.Listener):
    def __init__(self, say: Callable[[str], None], unsaid: Any) -> None:
        self._say, self._unsaid = say, unsaid

    def on_start(self, _: event.Event) -> None:
        if self._unsaid.acquire(False):
            self._say("Compiling the curve kernels for this CPU (first run only)")

    def on_end(self, _: event.Event) -> None:
        pass


def announcing(say: Callable[[str], None], unsaid: Any) -> Any:
    """A context in which `say` hears of it if Numba compiles. Of all who share the lock `unsaid`, only one tells."""
    return event.install_listener("numba:compile", _Announcer(say, unsaid))
