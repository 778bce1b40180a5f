"""The same program as `speckleqc train`. docs/retraining.md is the guide."""

import sys
from collections.abc import Sequence

from speckleqc import cli


def main(arguments: Sequence[str]) -> int:
    return cli.main(["train", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
