"""How a long command is stopped."""

import signal

import pytest

from nreal_observer.bridge.cli.progress import interrupted_by_signals


def test_being_told_to_end_is_like_ctrl_c():
    with pytest.raises(KeyboardInterrupt), interrupted_by_signals():
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
