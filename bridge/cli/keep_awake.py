"""Stops the laptop from sleeping. It gets no key presses during a shoot, and systems do not count work as activity."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

MAY_SLEEP = "The laptop cannot be kept awake. Switch sleep and the screen saver off in its settings."


@contextmanager
def kept_awake(with_screen: bool) -> Iterator[bool]:
    """Keeps the laptop awake during the block, and yields whether the system agreed.

    No failure here may stop a shoot, and wakepy raises plain exceptions, so every exception is caught.
    """
    from wakepy import keep

    held, is_active = ExitStack(), False
    try:
        mode = keep.presenting(on_fail="pass") if with_screen else keep.running(on_fail="pass")
        is_active = bool(held.enter_context(mode).active)
    except Exception:
        logging.getLogger(__name__).warning("The laptop cannot be kept awake.", exc_info=True)
    try:
        yield is_active
    finally:
        with suppress(Exception):
            held.close()
