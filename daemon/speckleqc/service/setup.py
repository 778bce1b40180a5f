"""A station with its recipes, checked against each other and against the models. Opens no device."""

import os
from dataclasses import dataclass
from pathlib import Path

from speckleqc.displacement.overlap.network import OverlapManifest
from speckleqc.errors import InputError
from speckleqc.images import image_files
from speckleqc.inference.bundle import read_bundle
from speckleqc.inspection.areas import read_mask
from speckleqc.publish.credentials import check_link
from speckleqc.recipe import Recipe, RoughnessRecipe, load_recipe
from speckleqc.roughness.grade import SIMULATED_BUNDLE, read_roughness_bundle
from speckleqc.settings.cameras import ReplaySettings
from speckleqc.settings.station import Station, load_station
from speckleqc.settings.yaml_file import YamlFile

SECTIONS = {"speckle": "displacement", "microscope": "roughness"}
EXAMPLE_LIMITS = {"displacement": "max_px: 2.0", "roughness": "max_ra_um: 6.3"}


@dataclass(frozen=True)
class Setup:
    path: Path
    station: Station
    recipes: dict[int, Recipe]  # by number, the first being 1

    @property
    def recipe_files(self) -> dict[int, str]:
        """By number. They are relative to the station file, so that the whole folder can move."""
        paths = {1: self.station.recipe, **self.station.other_recipes}
        return {number: os.path.relpath(path, self.path.parent) for number, path in paths.items()}


def load_setup(path: Path) -> Setup:
    station = load_station(path)
    _check_folders(station, path)
    check_link(station)
    recipes: dict[int, Recipe] = {}
    for number, recipe_path in {1: station.recipe, **station.other_recipes}.items():
        if not recipe_path.is_file():
            keys = ("recipe",) if number == 1 else ("other_recipes", str(number))
            raise YamlFile(path).error(keys, f"names {recipe_path}, which is not a file. Check the path")
        recipe = load_station_recipe(recipe_path, station)
        if any(recipe.name == other.name for other in recipes.values()):
            raise YamlFile(recipe_path).error(("name",), "is also the name of another recipe. Rename one")
        recipes[number] = recipe
    return Setup(path, station, recipes)


def load_station_recipe(path: Path, station: Station) -> Recipe:
    """A recipe that this station can run, and that leaves it something to judge."""
    recipe, file = load_recipe(path), YamlFile(path)
    _check_sections(recipe, station, file)
    if recipe.displacement and station.cameras.speckle:
        if recipe.displacement.per_part and station.trigger.type in ("interval", "hardware"):
            problem = f"is per_part, but {station.trigger.type} triggers carry no part id. Use mqtt or modbus"
            raise file.error(("displacement", "reference"), problem)
        for area in (*recipe.displacement.ignore, *recipe.displacement.zones):
            if area.image:
                read_mask(area.image)
        try:
            read_bundle(recipe.displacement.model, OverlapManifest)
        except InputError as error:
            raise file.error(("displacement", "model"), f"cannot be used. {error}") from None
    if recipe.roughness and (microscope := station.cameras.microscope):
        roughness = recipe.roughness
        if microscope.source == "simulated" and not roughness.model:
            roughness = roughness.model_copy(update={"model": SIMULATED_BUNDLE})
        check_roughness(roughness, file, live=microscope.source == "live")
        recipe = recipe.model_copy(update={"roughness": roughness})
    return recipe


def check_roughness(section: RoughnessRecipe, file: YamlFile, *, live: bool = False) -> None:
    """Refuse a model that cannot judge these limits."""
    try:
        manifest = read_roughness_bundle(section.model).manifest
    except InputError as error:
        raise file.error(("roughness", "model"), f"cannot be used. {error}") from None
    if manifest.simulated and live:
        problem = (
            "was trained on simulated surfaces, so it cannot judge a live microscope. Train one on your parts"
        )
        raise file.error(("roughness", "model"), problem)
    for key, limit in section.limits:
        keys = ("roughness", "limits", key)
        if limit and key.endswith("_um"):
            try:
                manifest.check_limit("It", limit)
            except InputError as error:
                raise file.error(keys, f"cannot be judged. {error}") from None
        elif limit and limit > manifest.classes:
            raise file.error(keys, f"is {limit}, but the model has {manifest.classes} classes. Lower it")
    widest = {"min_class": 1, "max_class": manifest.classes}
    if section.has_limit and all(limit in (None, widest.get(key)) for key, limit in section.limits):
        problem = f"admits all {manifest.classes} classes, so no part could fail. Narrow it, or limit Ra"
        raise file.error(("roughness", "limits"), problem)


def _check_sections(recipe: Recipe, station: Station, file: YamlFile) -> None:
    judged = False
    for role, name in SECTIONS.items():
        camera, section = getattr(station.cameras, role), getattr(recipe, name)
        if camera and not (section and (section.has_limit or not section.judge)):
            cure = f"Add one, such as '{EXAMPLE_LIMITS[name]}', or set 'judge: false' under {name}"
            raise file.error((name, "limits"), f"is missing, but the station has a {role} camera. {cure}")
        if section and section.has_limit and not camera:
            raise file.error(
                (name, "limits"), f"needs a {role} camera. Add it to the station, or delete these"
            )
        judged |= bool(camera and section.judge)
    if not judged:
        raise file.error((), "Nothing is judged, so every part would pass. Give one camera's section a limit")


def _check_folders(station: Station, path: Path) -> None:
    if station.data_dir.exists() and not station.data_dir.is_dir():
        raise YamlFile(path).error(("data_dir",), f"names {station.data_dir}, which is a file. Name a folder")
    for role, camera in station.cameras:
        if isinstance(camera, ReplaySettings):
            try:
                image_files(camera.path)
            except InputError as error:
                raise YamlFile(path).error(
                    ("cameras", role, "path"), f"cannot be replayed. {error}"
                ) from None
