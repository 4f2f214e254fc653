"""Network namespaces that stand for the hosts of a network."""

import shutil
import subprocess

import pytest


class NetworkNamespace:
    """A network of its own, which has only loopback at first. The test is skipped where none can be made.

    It has no name, so it lasts only while a process is inside it. One process holds it open until its input closes, and
    the kernel kills each command that was started with `prefix` when pytest ends. So even a kill leaves nothing behind.
    """

    def __init__(self):
        if not all(map(shutil.which, ("unshare", "nsenter", "setpriv", "ip"))):
            pytest.skip("network namespaces need Linux, util-linux and iproute2")
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if self._holder.stdout.readline() != b"ready\n":
            self.close()
            pytest.skip("network namespaces need root")
        self.pid = self._holder.pid  # `ip` accepts it wherever it accepts a namespace's name after `netns`
        self.prefix = ["nsenter", f"--net=/proc/{self.pid}/ns/net", "setpriv", "--pdeathsig", "KILL"]

    def ip(self, arguments):
        """Runs `ip` inside the namespace."""
        subprocess.run([*self.prefix, "ip", *arguments.split()], check=True)

    def close(self):
        self._holder.communicate()
