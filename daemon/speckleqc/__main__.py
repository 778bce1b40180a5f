"""`python -m speckleqc`."""

import sys

from speckleqc.cli import main

if __name__ == "__main__":
    sys.exit(main())
