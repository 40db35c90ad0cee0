"""`python -m uort` is the `uort` command."""

import sys

from uort._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
