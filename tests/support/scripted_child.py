"""A child process that does whatever an RPC's name says, for the tests of commands and replies."""

import os
import time
from concurrent.futures import Future

from nreal_observer.bridge.ipc.events import RelayStatus
from nreal_observer.calibration.base.errors import UserError


def run(parent):
    postponed, handled = [], []

    def handle(command):
        handled.append(command)
        match getattr(command, "method", None):
            case "refuse":
                raise UserError("That cannot be done.")
            case "fault":
                raise ZeroDivisionError
            case "crash":
                os._exit(3)
            case "stall":
                time.sleep(200)
            case "postpone":
                postponed.append(Future())
                return postponed[-1]
            case "release":
                postponed.pop().set_result("late")
            case "list":
                return list(handled)
        return command

    while not parent.stopping:
        parent.handle_commands(handle)
        if parent.has_replies:
            parent.send_status(lambda: RelayStatus(values_replaced=len(handled)))
        time.sleep(0.005)
