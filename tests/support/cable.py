"""A TCP relay on loopback that stands for the Wi-Fi: it can be stalled or cut."""

import socket
import threading
from contextlib import suppress


class Cable:
    def __init__(self, to_port):
        self._to_port = to_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._flowing = threading.Event()
        self._flowing.set()
        self._is_cut = False
        self._ends = []
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        """Nothing is lost, and nothing gets through."""
        self._flowing.clear()

    def cut(self):
        """Connections are dropped with whatever was on its way, and new ones are refused."""
        self._is_cut = True
        self._flowing.set()
        while self._ends:
            _drop(self._ends.pop())

    def mend(self):
        self._is_cut = False
        self._flowing.set()

    def close(self):
        self.cut()
        _drop(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._is_cut:
                    near.close()
                    continue
                far = socket.socket()
                if far.connect_ex(("127.0.0.1", self._to_port)):
                    _drop(near)
                    _drop(far)
                    continue
                self._ends += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=(source, sink), daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self._flowing.wait() and not self._is_cut:
                sink.sendall(data)
        _drop(sink)


def _drop(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
