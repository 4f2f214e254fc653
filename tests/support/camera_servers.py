"""Stand-ins for IP cameras, on loopback. Frame N of each is a flat grey of level 10 N."""

import re
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import cv2
import numpy as np

from support.video import ffmpeg

FRAMES = 20


@contextmanager
def serving(handler):
    """Runs a TCP server on loopback with this request handler, and yields its port."""

    class Quiet(handler):
        def handle(self):
            with suppress(ConnectionError):
                super().handle()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Quiet) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class Answering(socketserver.StreamRequestHandler):
    """A handler for protocols whose requests are lines that end with a blank one."""

    def read_request(self):
        return b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")).decode()


class MotionJpeg(Answering):
    """Serves Motion JPEG at 10 fps with no timestamps, as phone webcam apps do."""

    def handle(self):
        self.read_request()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
        for index in range(FRAMES):
            jpeg = cv2.imencode(".jpg", np.full((120, 160, 3), 10 * index, np.uint8))[1].tobytes()
            self.wfile.write(
                b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
            )
            time.sleep(0.1)


class Rtsp(Answering):
    """Serves H.264 at 20 fps, interleaved on the control connection (RFC 2326 and 6184). It stalls before frame 14."""

    SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"

    def handle(self):
        source = ["-f", "lavfi", "-i", "color=s=160x120:r=20,format=rgb24,geq=r=10*N:g=10*N:b=10*N"]
        source += ["-frames:v", FRAMES]
        stream = ffmpeg(*source, "-pix_fmt", "yuv420p", "-bf", 0, "-x264-params", "slices=1", "-f", "h264", "-")
        while request := self.read_request():
            body = self.SDP if request.startswith("DESCRIBE") else ""
            sequence = re.search(r"CSeq: (\d+)", request)[1]
            status, headers = "200 OK", f"CSeq: {sequence}\r\nContent-Length: {len(body)}\r\n"
            if request.startswith("SETUP"):
                status, transport = self.answer_setup(request)
                headers += f"Transport: {transport}\r\nSession: 1\r\n" * (status == "200 OK")
            self.wfile.write(f"RTSP/1.0 {status}\r\n{headers}\r\n{body}".encode())
            if request.startswith("PLAY"):
                self.play(re.split(b"\0?\0\0\1", stream)[1:])
                return

    def answer_setup(self, request):
        return "200 OK", "RTP/AVP/TCP;unicast;interleaved=0-1"

    def send_rtp(self, packet):
        self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)

    def play(self, units):
        start, index = time.monotonic(), 0
        for sequence, unit in enumerate(units):
            is_picture = unit[0] & 31 in (1, 5)
            time.sleep(max(start + (0.95 if 14 <= index < 19 else index / 20) - time.monotonic(), 0))
            packet = struct.pack(">BBHII", 0x80, 96 | is_picture << 7, sequence, index * 4500, 1) + unit
            self.send_rtp(packet)
            index += is_picture
