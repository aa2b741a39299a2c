"""The `ackline` command, also run as `python -m ackline`."""

import sys

from ackline import _native


def main() -> int:
    return _native.run_command(["ackline", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
