"""Lets a command that runs for days end cleanly."""

import signal
import threading


def stop_on_signals() -> threading.Event:
    """Returns an event that SIGTERM, Ctrl-C or closing the terminal sets.

    A second SIGTERM or Ctrl-C ends the process at once. A terminal that closes may send its signal twice.
    """
    stop = threading.Event()

    def on_signal(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, lambda *_: stop.set())
    return stop
