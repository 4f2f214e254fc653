"""Joins two network namespaces by a link that loses packets.

usage, inside the near namespace: lossy_link.py FAR_NAMESPACE_PID LOSS_SHARE

The line "cut" on its input cuts the link, and any other line restores it. At the end of its input, it prints how many
packets were lost while the link was not cut.
"""

import fcntl
import os
import random
import select
import struct
import subprocess
import sys

TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
NEAR, FAR = "10.66.0.1", "10.66.0.2"
STDIN = 0


def open_tunnel(name):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), TUN_WITHOUT_HEADER))
    return descriptor


def main(far_pid, loss_share):
    near, far = open_tunnel("near"), open_tunnel("far")
    generator, is_cut, dropped = random.Random(1), False, 0
    in_far_namespace = f"nsenter --net=/proc/{far_pid}/ns/net"
    for command in (
        f"ip link set far netns {far_pid}",
        f"ip address add {NEAR}/24 dev near",
        f"{in_far_namespace} ip address add {FAR}/24 dev far",
        "ip link set near up",
        f"{in_far_namespace} ip link set far up",
    ):
        subprocess.run(command.split(), check=True)
    print("ready", flush=True)
    while True:
        for source in select.select([STDIN, near, far], [], [])[0]:
            data = os.read(source, 65536)
            if source == STDIN and not data:
                return print(dropped)
            if source == STDIN:
                is_cut = data.startswith(b"cut")
            elif generator.random() < loss_share:
                dropped += not is_cut
            elif not is_cut:
                os.write(far if source == near else near, data)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
