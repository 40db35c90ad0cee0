"""Runs the `uort` command as `python -m uort`."""

import sys

from uort._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
