"""A stand-in for Wi-Fi that can fail."""

import socket
import threading
from contextlib import suppress


class Cable:
    """A TCP proxy on loopback, from its own `port` to `to_port`. A test can stall it, cut it and restore it."""

    def __init__(self, to_port):
        self._to_port = to_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._flowing = threading.Event()
        self._flowing.set()
        self._is_cut = False
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        """Holds all data back. The connections stay open, and nothing is lost."""
        self._flowing.clear()

    def cut(self):
        """Closes every connection, loses the data that was on its way, and refuses new connections."""
        self._is_cut = True
        self._flowing.set()
        while self._sockets:
            _shut(self._sockets.pop())

    def mend(self):
        """Ends a stall or a cut."""
        self._is_cut = False
        self._flowing.set()

    def close(self):
        self.cut()
        _shut(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._is_cut:
                    client.close()
                    continue
                server = socket.socket()
                if server.connect_ex(("127.0.0.1", self._to_port)):
                    _shut(client)
                    _shut(server)
                    continue
                self._sockets += [client, server]
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._forward, args=(source, sink), daemon=True).start()

    def _forward(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self._flowing.wait() and not self._is_cut:
                sink.sendall(data)
        _shut(sink)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
