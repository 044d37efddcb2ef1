"""Converting termination signals to exceptions, and deferring them, so that work can be saved."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from fastw2v.errors import Interrupted

# Schedulers send the last three ahead of a time limit.
STOP_SIGNALS = signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU


@contextmanager
def raise_on_stop_signals() -> Iterator[None]:
    """Raise `Interrupted` on a stop signal, unless the program handles or ignores that signal."""
    outer_exception = sys.exception()

    def raise_interrupted(number: int, frame: object) -> None:
        # SIGXCPU repeats every second, and must not abort the save that the first one started.
        handled = sys.exception()
        while handled not in (None, outer_exception):
            if isinstance(handled, KeyboardInterrupt):
                return
            handled = handled and handled.__context__
        raise Interrupted(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, raise_interrupted))
        yield


class DeferredSignals:
    """Queues signals, so that their Python handlers run only inside `call_interruptibly`."""

    def __init__(self, handlers: dict[int, Callable[..., Any]]) -> None:
        self.is_deferring = False
        self._handlers = handlers
        self._pending: dict[int, FrameType | None] = {}
        self._sigint_count = 0

    def handle_signal(self, number: int, frame: FrameType | None) -> None:
        """A second SIGINT is never deferred, so that the user can abort a blocked run."""
        self._sigint_count += number == signal.SIGINT
        if self.is_deferring and not (number == signal.SIGINT and self._sigint_count > 1):
            self._pending[number] = frame
        else:
            self._handlers[number](number, frame)

    def deliver_pending(self) -> None:
        while self._pending:
            number, frame = self._pending.popitem()
            self._handlers[number](number, frame)

    def call_interruptibly[T](self, function: Callable[[], T]) -> T:
        """Deliver the pending signals, then call `function` with signals enabled."""
        try:
            self.is_deferring = False
            self.deliver_pending()
            return function()
        finally:
            self.is_deferring = True


@contextmanager
def defer_signals() -> Iterator[DeferredSignals]:
    """Defer the Python handlers of SIGINT and `STOP_SIGNALS`, at most until the block ends.

    A handler's exception can otherwise be raised between any two statements, such as after jobs
    have changed the weights and before they are counted.
    """
    handlers: dict[int, Any] = {}
    number: int
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, *STOP_SIGNALS):
            if callable(handler := signal.getsignal(number)):
                handlers[number] = handler
    deferred = DeferredSignals(handlers)
    try:
        for number in handlers:
            signal.signal(number, deferred.handle_signal)
        deferred.is_deferring = True
        yield deferred
    finally:
        deferred.is_deferring = False
        for number, handler in handlers.items():
            if signal.getsignal(number) == deferred.handle_signal:  # a callback may have set one
                signal.signal(number, handler)
        deferred.deliver_pending()
