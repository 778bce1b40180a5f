"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import atexit
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from speckleqc import __version__
from speckleqc.errors import SpeckleError

COMMANDS = {
    "demo": "run a simulated line, with an embedded broker",
    "run": "run a station",
    "check": "validate a station, its recipes and models; opens no device",
    "doctor": "check the SDK, cameras, broker, disk and clock",
    "capture": "save a camera's frames, also while the station runs",
    "user": "add, remove and list the users who may log in to the page",
    "measure": "measure and judge displacement in image files",
    "roughness": "grade the roughness of image files",
    "samples": "write simulated images to follow the tutorial with",
    "calibrate": "find the scale and the lens's distortion, or print a target for them",
    "gauge": "study noise, repeatability and capability, and propose limits",
    "history": "find stored results and events, and draw results",
    "export": "write stored results as CSV, and their fields as .npz",
    "report": "write a report of a lot or a period, as one HTML file",
    "resend": "have the running station publish stored results again",
    "backup": "copy a station's data, also while it runs",
    "restore": "put a backup into a stopped station",
    "replay": "judge stored parts under another recipe or model",
    "stylus": "list parts to measure, enter their stylus readings, and export a training set",
    "train": "train a roughness or overlap model, and write its bundle",
    "compare": "score roughness bundles side by side, and say whether a new one is better",
}


def main(argv: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # or Python walks all the libraries' objects, several times, before it exits
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="speckleqc", description="Laser-speckle and roughness inspection.")
    parser.add_argument("--version", action="version", version=f"speckleqc {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv[:1]:  # only the chosen command is imported
            module = importlib.import_module(f"speckleqc.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = "utf-8" if getattr(arguments, "json", False) else None  # JSON has no other
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    logging.basicConfig(format="speckleqc: %(message)s")
    try:
        return int(arguments.run(arguments))
    except SpeckleError as error:
        print(f"speckleqc: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"speckleqc: {error}. Check the path, its permissions and the disk.", file=sys.stderr)
        return 2
