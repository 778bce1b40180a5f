"""`speckleqc demo`."""

import itertools
import os
import signal
import tempfile
import time
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from speckleqc.cli.wording import describe
from speckleqc.errors import InputError, Refused
from speckleqc.pictures import save_picture
from speckleqc.records.result import Result
from speckleqc.service.demo_line import USER, DemoLine, demo_line

PICTURE = Path("speckleqc-demo.png")
PACE_S = 1.5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--parts", type=int, metavar="N", help="stop after N parts, not at Ctrl-C")


def run(arguments: Namespace) -> int:
    if arguments.parts is not None and arguments.parts < 1:
        raise InputError(f"--parts is {arguments.parts}. Give 1 or more.")
    print("Everything here is simulated: the parts, both cameras, and the roughness model's training images.")
    print("Starting the broker and the daemon; the first start compiles for a while.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        demo_line(Path(folder)) as line,
    ):
        print(
            f"The operator page is at {line.page_url}"
            + ("" if arguments.parts else "  (Ctrl-C stops the demo)")
        )
        print(f"To try the set-up page, log in as {USER} with the password {line.password}", flush=True)
        if not arguments.parts and ("DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ):
            webbrowser.open(line.page_url)
        _inspect_parts(line, arguments.parts)
    return 0


def _inspect_parts(line: DemoLine, parts: int | None) -> None:
    pictured = False
    for number in itertools.islice(itertools.count(1), parts):
        result = _when_accepted(line, f"part-{number}")
        print(describe(result), flush=True)
        if not pictured and any(reason.code == "displacement_limit" for reason in result.reasons):
            save_picture(PICTURE, result, line.reference_of(result))
            print(f"        A picture of this part's field is in {PICTURE.absolute()}", flush=True)
            pictured = True
        if not parts:
            time.sleep(PACE_S)


def _when_accepted(line: DemoLine, part_id: str) -> Result:
    """The line stands still while the station refuses its parts, as it does in set-up."""
    told = ""
    while True:
        try:
            return line.inspect(part_id)
        except Refused as error:
            if str(error) != told:
                print(f"The line waits. {(told := str(error))}", flush=True)
            time.sleep(PACE_S)
