"""Reads the operating system's measure of a TCP connection's round trip, because the Sharing protocol has no ping."""

import ctypes
import socket
import struct
import sys


def round_trip_ms(connection: socket.socket) -> float | None:
    """Returns the smoothed round-trip time, or None if the system does not give it."""
    try:
        if sys.platform == "linux":
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104)
            return float(struct.unpack_from("I", info, 68)[0]) / 1000  # tcp_info.tcpi_rtt, in µs
        if sys.platform == "darwin":
            info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONNECTION_INFO, 112)
            return float(struct.unpack_from("I", info, 44)[0])  # tcp_connection_info.tcpi_srtt, in ms
        if sys.platform == "win32":
            return _on_windows(connection)
    except (AttributeError, OSError, struct.error):
        pass
    return None


if sys.platform == "win32":
    SIO_TCP_INFO = 0xD8000027

    def _on_windows(connection: socket.socket) -> float | None:
        version, info, size = ctypes.c_uint32(0), ctypes.create_string_buffer(88), ctypes.c_uint32()
        handle, code = ctypes.c_size_t(connection.fileno()), ctypes.c_uint32(SIO_TCP_INFO)
        if ctypes.windll.ws2_32.WSAIoctl(
            handle, code, ctypes.byref(version), 4, info, 88, ctypes.byref(size), None, None
        ):
            return None
        return float(struct.unpack_from("I", info, 20)[0]) / 1000  # TCP_INFO_v0.RttUs
