"""delay_line.py MILLISECONDS A B: makes two TAP devices, and passes frames between them that much later.

It stands in for netem, which not every kernel has.
"""

import contextlib
import fcntl
import os
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000


def tap(name: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TAP | IFF_NO_PI))
    return descriptor


def main() -> None:
    delay, one, other = float(sys.argv[1]) / 1000, tap(sys.argv[2]), tap(sys.argv[3])
    line: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(0.0, line[0][0] - time.monotonic()) if line else None
        for ready in select.select([one, other], [], [], wait)[0]:
            line.append((time.monotonic() + delay, one + other - ready, os.read(ready, 65536)))
        while line and line[0][0] <= time.monotonic():
            _, out, frame = line.popleft()
            with contextlib.suppress(OSError):  # The far device is not up yet.
                os.write(out, frame)


if __name__ == "__main__":
    main()
