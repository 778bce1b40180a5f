"""`speckleqc samples`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new or empty folder")


def run(arguments: Namespace) -> int:
    from speckleqc.images import write_image
    from speckleqc.synth.sample_files import sample_images

    folder: Path = arguments.folder
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Name a new folder.")
        for name, image in sample_images():
            path = folder / f"{name}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            write_image(path, image)
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Name another folder.") from None
    print(f"Simulated images are in {folder}: target.png, still/, dry/, wet/ and drenched/.")
    return 0
