"""Lets a script that is stopped clean up."""

import signal
import sys
from pathlib import Path


def stop_on_signals() -> None:
    """Unwinds on the first signal, and ignores later ones so that the clean-up can finish."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def stop(number: int, _frame: object) -> None:
        for each in signals:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(f"{Path(sys.argv[0]).name}: stopped by {signal.Signals(number).name}")

    for each in signals:
        signal.signal(each, stop)
