"""Changes to a running station's recipes and cameras: checked, stored, put in force and recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from speckleqc.digest import digest_of
from speckleqc.errors import InputError, Refused
from speckleqc.health import Health
from speckleqc.inspection.inspector import Inspector
from speckleqc.recipe import Recipe
from speckleqc.records.event import Origin
from speckleqc.service.running import Running
from speckleqc.service.setup import Setup, check_plc_figures, load_draft, load_station_recipe
from speckleqc.service.workbench.mode import ADJUSTABLE, adjustable
from speckleqc.settings.cameras import AnySettings
from speckleqc.settings.station import load_station
from speckleqc.store.edits.camera_changes import save_camera_changes, with_camera_changes

RELOAD_WAIT_S = 1
RELOADING = "The station is reloading, so nothing was saved. Try again in a moment."


def stamp_of(text: str) -> str:
    """Names the text that a draft began from."""
    return digest_of(text.encode())


def parsed(setup: Setup, number: int, text: str, *, finished: bool) -> Recipe:
    """Raises InputError, whose message gives the line in `text`."""
    path, load = setup.recipe_paths[number], load_station_recipe if finished else load_draft
    try:
        recipe = load(path, setup.station, text.encode(errors="replace"))
    except InputError as error:
        raise InputError(
            str(error).replace(f"{path}, line", "Line").replace(str(path), "The recipe")
        ) from None
    except OSError as error:
        raise InputError(
            f"A file that the recipe names cannot be read: {error.strerror}. Check it."
        ) from None
    if any(recipe.name == other.name for each, other in setup.recipes.items() if each != number):
        raise InputError(f"Another recipe is named '{recipe.name}'. Give this one another name.")
    return recipe


def save_recipe(running: Running, number: int, text: str, stamp: str, origin: Origin) -> int:
    """Returns the new version's number. After any error, the old recipe runs as before."""
    with _changing(running):
        setup, versions = running.setup, running.setup.versions(number)
        if stamp != stamp_of(versions.text()):
            newest = next(iter(versions.versions()), None)
            what = newest.heading if newest and newest.text == versions.text() else "its file was edited"
            raise Refused(
                f"Nothing was saved, because somebody has changed this recipe since you opened it ({what}). "
                "Press 'Discard my changes' to get theirs, and make yours again."
            )
        recipe, cameras = parsed(setup, number, text, finished=True), setup.station.cameras
        inspector = Inspector(recipe)
        inspector.warm_up(speckle=bool(cameras.speckle), microscope=bool(cameras.microscope))
        unfinished = {each: why for each, why in setup.unfinished.items() if each != number}
        setup = replace(setup, recipes=setup.recipes | {number: recipe}, unfinished=unfinished)
        check_plc_figures(setup)
        inspectors = {**running.inspectors, number: inspector}
        running.vet_recipes(setup, inspectors)
        version = versions.save(text, origin.user)
        running.change_recipes(setup, inspectors)
        running.put_on_record("reload", f"Loaded version {version} of {recipe.name!r}", origin)
        return version


def save_camera(
    running: Running, role: str, old: AnySettings, new: AnySettings, health: Health, origin: Origin
) -> None:
    with _changing(running):
        setup, in_file = running.setup, load_station(running.setup.path)
        if with_camera_changes(in_file).cameras != setup.station.cameras:
            raise Refused(f"The cameras in {setup.path} were edited. Reload the station first.")
        cameras = {each: camera for each, camera in setup.station.cameras if camera}
        cameras[role] = cameras[role].model_copy(update={key: getattr(new, key) for key in adjustable(new)})
        station = setup.station.model_copy(update={"cameras": in_file.cameras.model_copy(update=cameras)})
        for number, path in setup.recipe_paths.items():  # or the station might not start again
            load_draft(path, station, setup.versions(number).content())
        save_camera_changes(in_file, cameras, ADJUSTABLE)
        running.change_cameras(replace(setup, station=station))
    was, now = adjustable(old), adjustable(new)
    changes = "; ".join(f"{key} {was[key]} to {now[key]}" for key in now if now[key] != was[key])
    message = f"The {role} camera's settings were saved: {changes or 'as they were'}"
    health.record("camera", message, origin, camera=role, settings=now, replaced=was)


@contextmanager
def _changing(running: Running) -> Iterator[None]:
    """A reload may stop the page, so a request must not wait for one to end."""
    if not running.changing.acquire(timeout=RELOAD_WAIT_S):
        raise Refused(RELOADING)
    try:
        if not running.alive:  # a reload has replaced it since this request came
            raise Refused(RELOADING)
        yield
    finally:
        running.changing.release()
