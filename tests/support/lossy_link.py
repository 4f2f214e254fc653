"""Run in a network namespace: joins it to another by a link that loses packets. Its input cuts and mends it."""

import fcntl
import os
import random
import select
import struct
import subprocess
import sys

TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
NEAR, FAR = "10.66.0.1", "10.66.0.2"


def tunnel(name):
    end = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", name.encode(), TUN_WITHOUT_HEADER))
    return end


def main(other_namespace, loss):
    ends, chance, is_cut, dropped = [tunnel("near"), tunnel("far")], random.Random(1), False, 0
    there = f"-n {other_namespace}"
    for command in (
        f"link set far netns {other_namespace}",
        f"address add {NEAR}/24 dev near",
        f"{there} address add {FAR}/24 dev far",
        "link set near up",
        f"{there} link set far up",
    ):
        subprocess.run(["ip", *command.split()], check=True)
    print("ready", flush=True)
    while True:
        for end in select.select([0, *ends], [], [])[0]:
            data = os.read(end, 65536)
            if end == 0 and not data:
                return print(dropped)
            if end == 0:
                is_cut = data.startswith(b"cut")
            elif chance.random() < loss:
                dropped += not is_cut
            elif not is_cut:
                os.write(ends[end == ends[0]], data)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
