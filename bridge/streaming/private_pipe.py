"""Gives a child process a secret through a pipe that looks like a file, so that a kill leaves no file behind."""

import logging
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

Process = subprocess.Popen[bytes]
CAPACITY = 4096  # in bytes; a pipe holds this much while nobody reads it

logger = logging.getLogger(__name__)

if sys.platform == "win32":
    import _winapi
    import ctypes
    from ctypes import wintypes

    OWNER_ONLY = "D:P(A;;GA;;;OW)"  # by default, every user may read a named pipe
    PIPE_ACCESS_OUTBOUND, PIPE_REJECT_REMOTE_CLIENTS = 2, 8

    class _SecurityAttributes(ctypes.Structure):
        _fields_ = (("length", wintypes.DWORD), ("descriptor", wintypes.LPVOID), ("inherit", wintypes.BOOL))

    def start_with_secret(command: Callable[[str], list[str]], secret: bytes, **options: Any) -> Process:
        """Starts `command(name)`, which can read the secret once from that name. `options` are for Popen."""
        name = rf"\\.\pipe\nreal-observer-{secrets.token_hex(16)}"
        pipe = _create_pipe(name)
        try:
            process = subprocess.Popen(command(name), **options)
        except OSError:
            _winapi.CloseHandle(pipe)
            raise
        threading.Thread(target=_write, args=(pipe, secret, process), name="private pipe", daemon=True).start()
        return process

    def _create_pipe(name: str) -> int:
        descriptor = wintypes.LPVOID()
        convert = ctypes.windll.advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
        if not convert(OWNER_ONLY, 1, ctypes.byref(descriptor), None):
            raise ctypes.WinError()
        attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)
        mode = PIPE_ACCESS_OUTBOUND | _winapi.FILE_FLAG_OVERLAPPED | _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE
        try:
            return _winapi.CreateNamedPipe(
                name, mode, PIPE_REJECT_REMOTE_CLIENTS, 1, CAPACITY, 0, 0, ctypes.addressof(attributes)
            )
        finally:
            ctypes.windll.kernel32.LocalFree(descriptor)

    def _write(pipe: int, secret: bytes, process: Process) -> None:
        """Writes the secret once the process has opened the pipe. It gives up if the process ends first."""
        try:
            opening = _winapi.ConnectNamedPipe(pipe, overlapped=True)
            while _winapi.WaitForSingleObject(opening.event, 100) == _winapi.WAIT_TIMEOUT:
                if process.poll() is not None:
                    opening.cancel()
            opening.GetOverlappedResult(True)
            _winapi.WriteFile(pipe, secret, overlapped=True)[0].GetOverlappedResult(True)
        except Exception:
            if process.poll() is None:
                logger.exception("A secret could not be passed to a child process")
                process.kill()  # or it would go on without the secret. Whoever started it reports its end
        _winapi.CloseHandle(pipe)

else:

    def start_with_secret(command: Callable[[str], list[str]], secret: bytes, **options: Any) -> Process:
        """Starts `command(name)`, which can read the secret once from that name. `options` are for Popen."""
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb"):
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(secret)
            return subprocess.Popen(command(f"/dev/fd/{reading}"), pass_fds=[reading], **options)
