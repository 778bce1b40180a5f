"""A station with its recipes, checked against each other and against the models. Opens no device."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from speckleqc.calibration.lens_file import read_lens
from speckleqc.displacement.overlap.network import OverlapManifest
from speckleqc.errors import InputError
from speckleqc.images import image_files, read_image
from speckleqc.inference.bundle import read_bundle
from speckleqc.inspection.areas import read_mask
from speckleqc.inspection.figures import blank_figures
from speckleqc.inspection.inspector import refuse_unpublishable
from speckleqc.publish.credentials import check_link
from speckleqc.recipe import Recipe, RoughnessRecipe, load_recipe
from speckleqc.roughness.grade import SIMULATED_BUNDLE, read_roughness_bundle
from speckleqc.settings.cameras import CameraSettings, ReplaySettings
from speckleqc.settings.station import Station, load_station
from speckleqc.settings.yaml_file import YamlFile
from speckleqc.store.edits.camera_changes import with_camera_changes
from speckleqc.store.edits.recipe_versions import RecipeVersions
from speckleqc.store.edits.users import Users

SECTIONS = {"speckle": "displacement", "microscope": "roughness"}
EXAMPLE_LIMITS = {"displacement": "max_px: 2.0", "roughness": "max_ra_um: 6.3"}


@dataclass(frozen=True)
class Setup:
    path: Path
    station: Station
    recipes: dict[int, Recipe]  # by number, the first being 1
    unfinished: dict[int, str] = field(default_factory=dict)  # why a recipe cannot judge yet, by number

    @property
    def recipe_paths(self) -> dict[int, Path]:
        return {1: self.station.recipe, **self.station.other_recipes}

    @property
    def recipe_files(self) -> dict[int, str]:
        """By number. They are relative to the station file, so that the whole folder can move."""
        return {number: os.path.relpath(path, self.path.parent) for number, path in self.recipe_paths.items()}

    def model_warning(self, number: int) -> str | None:
        section = self.recipes[number].roughness
        if not section or not section.judge or read_roughness_bundle(section.model).manifest.spoilage:
            return None
        return (
            f"The roughness model of recipe {number} cannot notice haze or a covered lens, so a rough part "
            "can pass behind them. Train it again with 'speckleqc train'."
        )

    def versions(self, number: int) -> RecipeVersions:
        return RecipeVersions(self.station.data_dir, self.path, self.recipe_paths[number])


class Unfinished(InputError):
    """A recipe that lacks a limit."""


def load_setup(path: Path, *, allow_unfinished: bool = False) -> Setup:
    """A recipe with no limit is refused, unless an engineer can log in to the page and finish it there."""
    station = with_camera_changes(load_station(path))
    _check_folders(station, path)
    check_link(station)
    setup = Setup(path, station, {})
    for number, recipe_path in setup.recipe_paths.items():
        if not recipe_path.is_file():
            keys = ("recipe",) if number == 1 else ("other_recipes", str(number))
            raise YamlFile(path).error(keys, f"names {recipe_path}, which is not a file. Check the path")
        content = setup.versions(number).content()
        try:
            recipe = load_station_recipe(recipe_path, station, content)
        except Unfinished as error:
            if not allow_unfinished and not _has_engineer(station):
                raise
            setup.unfinished[number] = str(error)
            recipe = load_draft(recipe_path, station, content)
        if any(recipe.name == other.name for other in setup.recipes.values()):
            raise YamlFile(recipe_path).error(("name",), "is also the name of another recipe. Rename one")
        setup.recipes[number] = recipe
    check_plc_figures(setup)
    return setup


def check_plc_figures(setup: Setup) -> None:
    names = setup.station.trigger.figures if setup.station.trigger.type == "modbus" else ()
    known = dict.fromkeys(
        figure.name for recipe in setup.recipes.values() for figure in blank_figures(recipe)
    )
    for place, name in enumerate(names):
        if name not in known:
            problem = f"is {name!r}, but no recipe has that figure. Use one of {', '.join(list(known)[:40])}"
            raise YamlFile(setup.path).error(("trigger", "figures", place), problem)


def _has_engineer(station: Station) -> bool:
    return bool(station.web) and any(
        user.role == "engineer" for user in Users(station.data_dir).read().users.values()
    )


def load_station_recipe(path: Path, station: Station, content: bytes | None = None) -> Recipe:
    """A recipe that this station can run, and that leaves it something to judge."""
    _check_sections(load_recipe(path, content), station, YamlFile(path, content))
    return load_draft(path, station, content)


def load_draft(path: Path, station: Station, content: bytes | None = None) -> Recipe:
    """A recipe that this station can measure by. It may lack its limits."""
    recipe, file = load_recipe(path, content), YamlFile(path, content)
    if recipe.displacement and station.cameras.speckle:
        if recipe.displacement.per_part and station.trigger.type in ("interval", "hardware"):
            problem = f"is per_part, but {station.trigger.type} triggers carry no part id. Use mqtt or modbus"
            raise file.error(("displacement", "reference"), problem)
        if recipe.displacement.step_px and (shape := _frame_shape(station.cameras.speckle)):
            try:
                refuse_unpublishable(recipe.displacement, shape)
            except InputError as error:
                raise file.error(("displacement", "step_px"), f"is too small. {error}") from None
        for area in (*recipe.displacement.ignore, *recipe.displacement.zones):
            if area.image:
                read_mask(area.image)
        if recipe.displacement.lens:
            read_lens(recipe.displacement.lens)
        try:
            read_bundle(recipe.displacement.model, OverlapManifest)
        except InputError as error:
            raise file.error(("displacement", "model"), f"cannot be used. {error}") from None
    roughness = recipe.roughness or RoughnessRecipe()
    if (microscope := station.cameras.microscope) and not roughness.collect:
        if microscope.source == "simulated" and not roughness.model:
            roughness = roughness.model_copy(update={"model": SIMULATED_BUNDLE})
        check_roughness(roughness, file, live=microscope.source == "live")
        recipe = recipe.model_copy(update={"roughness": roughness})
    return recipe


def _frame_shape(camera: CameraSettings) -> tuple[int, ...] | None:
    return (
        read_image(image_files(camera.path)[0]).shape if isinstance(camera, ReplaySettings) else camera.shape
    )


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
        if not limit:
            continue
        if key.endswith("_class") and limit > manifest.classes:
            raise file.error(keys, f"is {limit}, but the model has {manifest.classes} classes. Lower it")
        try:
            (manifest.check_limit if key.endswith("_um") else manifest.check_class_limit)(key, limit)
        except InputError as error:
            raise file.error(keys, f"cannot be judged. {error}") from None
    if section.check:
        low_um, high_um = manifest.ra_range_um or (0, 0)
        if not low_um < section.check.ra_um < high_um:
            answers = f"{low_um:.3g} to {high_um:.3g} µm" if high_um else "classes"
            problem = f"cannot be read, as the model answers only {answers}. Choose another specimen or model"
            raise file.error(("roughness", "check", "ra_um"), problem)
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
            raise Unfinished(
                file.error((name, "limits"), f"is missing, but the station has a {role} camera. {cure}")
            )
        if section and section.has_limit and not camera:
            raise file.error(
                (name, "limits"), f"needs a {role} camera. Add it to the station, or delete these"
            )
        judged |= bool(camera and section.judge)
    if recipe.roughness and (recipe.roughness.collect or recipe.roughness.check):
        key = "collect" if recipe.roughness.collect else "check"
        if not station.cameras.microscope:
            raise file.error(("roughness", key), "needs a microscope. Add it to the station, or delete this")
        judged |= recipe.roughness.collect  # its parts are INVALID where nothing else judges them
    if not judged:
        raise Unfinished(
            file.error((), "Nothing is judged, so every part would pass. Give one camera's section a limit")
        )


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
