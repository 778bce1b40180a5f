"""The parts of one station, wired together, started in order and stopped in reverse."""

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Protocol

from speckleqc import __version__
from speckleqc.cameras.adjustable import AdjustableCamera
from speckleqc.digest import digest_of
from speckleqc.health import Health
from speckleqc.inspection.inspector import Inspector
from speckleqc.pipeline.conveyor import Conveyor
from speckleqc.publish.links import channels, open_links
from speckleqc.publish.seal import Seal
from speckleqc.records import time_text
from speckleqc.records.event import EventKind, Origin
from speckleqc.records.status import Alarm, StationStatus
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.rules.referencing import Referencing, Unusable
from speckleqc.service.frame_socket import FrameServer
from speckleqc.service.housekeeping import Housekeeping
from speckleqc.service.setup import Setup
from speckleqc.settings.cameras import AnySettings, UvcSettings
from speckleqc.settings.station import WebSettings
from speckleqc.store.database import Database
from speckleqc.store.edits.held_controls import ControlsRecord, with_held_controls
from speckleqc.store.ids import IdFile
from speckleqc.store.ledger import Ledger
from speckleqc.store.outbox import Outbox
from speckleqc.store.references import References
from speckleqc.stylus.watch import ReadingsWatch
from speckleqc.triggers.handshake import Handshake
from speckleqc.triggers.timed import Interval, TriggerLine
from speckleqc.worker import Chores


class Service(Protocol):
    """Something with threads of its own."""

    @property
    def alive(self) -> bool: ...

    def start(self) -> None: ...

    def stop(self) -> None: ...


def warmed_up(setup: Setup) -> dict[int, Inspector]:
    """Load every model and kernel now, so that the first part is as quick as the rest."""
    inspectors = {number: Inspector(recipe) for number, recipe in setup.recipes.items()}
    cameras = setup.station.cameras
    for inspector in inspectors.values():
        inspector.warm_up(speckle=bool(cameras.speckle), microscope=bool(cameras.microscope))
    return inspectors


class Running:
    def __init__(
        self, setup: Setup, inspectors: Mapping[int, Inspector], health: Health, summary: bytes = b""
    ) -> None:
        """`summary` is what the broker has retained under this station's name."""
        self.setup = setup
        self.changing = threading.Lock()  # of the settings, by a reload or on the page
        self._health = health
        self._parts: list[Service] = []
        self._handshake: Handshake | None = None
        self._exits = ExitStack()
        with self._exits as undo_on_failure:
            self._assemble(inspectors, summary)
            self._exits = undo_on_failure.pop_all()

    @property
    def alive(self) -> bool:
        return all(part.alive for part in self._parts)

    @property
    def busy_s(self) -> float:
        return self._line.busy_s

    @property
    def inspectors(self) -> Mapping[int, Inspector]:
        return self._book.inspectors

    def beat(self) -> None:
        if self._handshake:
            self._handshake.beat()

    def vet_recipes(self, setup: Setup, inspectors: Mapping[int, Inspector]) -> None:
        self._book.vet(inspectors, setup.recipe_files)

    def change_recipes(self, setup: Setup, inspectors: Mapping[int, Inspector]) -> None:
        """Parts already triggered keep the recipe that they had."""
        self._book.load(inspectors, setup.recipe_files)
        self.setup = setup  # last, so that a recipe counts as finished only once it has its limits

    def change_cameras(self, setup: Setup) -> None:
        """For settings that the cameras already have."""
        self.setup = setup
        if speckle := setup.station.cameras.speckle:
            self._referencing.change_geometry(speckle.geometry)
        self._line.check.use_microscope(setup.station.cameras.microscope)

    def put_on_record(self, kind: EventKind, message: str, origin: Origin) -> None:
        """Record a start or a reload that succeeded, with the rules that now hold, and make them final."""
        chosen = None if self._book.doubt else self._book.current
        self._health.record(
            kind,
            f"{message}, with "
            + (f"recipe {chosen.name.name!r} ({chosen.name.digest})" if chosen else "no recipe"),
            origin,
            version=__version__,
            settings=digest_of(self.setup.station.model_dump_json().encode()),
            recipe=chosen.name.name if chosen else None,
            recipes={
                each.name.name: {"number": number, "digest": each.name.digest, **each.model_names}
                for number, each in self.inspectors.items()
            },
        )
        self._book.put_on_record(origin)
        self._ledger.drop_other_formats()

    def stop(self) -> None:
        self._exits.close()

    def status(self) -> StationStatus:
        station, ledger, inspector = self.setup.station, self._ledger, self._book.current
        return StationStatus(
            station=station.station,
            time=time_text(time.time()),
            source=station.source,
            ready=self._ready(),
            recipe=inspector.name,
            tags=self._line.intake.tags.current,
            figures=inspector.blank_figures,
            last_id=ledger.last_id,
            alarms=[Alarm(code=code, message=message) for code, message in self._health.alarms().items()],
            backlog={channel: Outbox(ledger, channel).backlog() for channel in ledger.delivered},
            gaps=ledger.gaps.recent,
            counters={"pass": 0, "fail": 0, "invalid": 0} | self._health.counters(),
            versions={"speckleqc": __version__} | inspector.model_names,
        )

    def _ready(self) -> bool:
        intake = self._line.intake
        return intake.open and not intake.hold() and all(camera.ready for camera in self._cameras.values())

    def _assemble(self, inspectors: Mapping[int, Inspector], summary: bytes) -> None:
        station, health = self.setup.station, self._health
        database = self._exits.enter_context(closing(Database(station.data_dir, health)))
        ids = self._exits.enter_context(closing(IdFile(station.data_dir)))
        published_id = Seal(database, station.station).proven_id(summary)
        self._ledger = Ledger(database, ids, channels(station), health, published_id)
        self._book = RecipeBook(inspectors, self.setup.recipe_files, database, health)
        references = References(station.data_dir, station.storage.max_references_mb * 1e6)
        speckle = station.cameras.speckle
        self._referencing = Referencing(references, database, speckle.geometry if speckle else "", health)
        if speckle and not self._book.doubt and not self._book.current.displacement.per_part:
            with suppress(Unusable):  # it has raised its alarm
                self._referencing.prepared(self._book.current, None)
        self._cameras = {role: self._open_camera(role, each) for role, each in station.cameras if each}
        self._line = Conveyor(station, self._cameras, self._book, self._referencing, self._ledger, health)

        self._start(Housekeeping(station, self._ledger, references, self._book))
        if station.cameras.microscope:
            self._watch_roughness(ReadingsWatch(database, health))
        if isinstance(station.cameras.microscope, UvcSettings):
            self._remember_controls(self._cameras["microscope"])
        self._start(FrameServer(station, self._cameras, self._line))
        if station.web:
            self._start_page(station.web)
        # The links start after the line, yet stop after it too, so that they carry its last results.
        links = open_links(station, self._ledger, health, self._line.intake.submit, self.status)
        for link in links:
            self._exits.callback(link.stop)
        self._start(self._line)
        if trigger := self._trigger():
            self._start(trigger)
        for link in links:
            link.start()
            self._parts.append(link)

    def _watch_roughness(self, readings: ReadingsWatch) -> None:
        """Keep the alarms of the check specimen and of the stylus readings up to date."""
        chores = Chores(
            "roughness",
            lambda: self._line.check.tend(self._book.current),
            lambda: readings.look([each.model_names.get("roughness") for each in self.inspectors.values()]),
        )
        chores.do_now()  # so that the first status has these alarms
        self._start(chores)

    def _remember_controls(self, microscope: AdjustableCamera) -> None:
        record = ControlsRecord(self.setup.station.data_dir, self._health)

        def remember() -> None:
            if microscope.ready and not self._line.intake.hold():  # set-up only tries values
                record.remember(microscope.settings)

        chores = Chores("controls", remember)
        chores.do_now()
        self._start(chores)

    def _start_page(self, web: WebSettings) -> None:
        from speckleqc.service.user_record import UserRecord
        from speckleqc.service.workbench.bench import Workbench
        from speckleqc.store.history import History
        from speckleqc.web.access.actions import Actions
        from speckleqc.web.access.gate import Gate
        from speckleqc.web.access.stylus import StylusPage
        from speckleqc.web.server import THREADS, Page

        station, health, submit = self.setup.station, self._health, self._line.intake.submit
        actions = Actions(submit, self.status, self._book, History(station.data_dir), health)
        bench = Workbench(self, self._cameras, self._book, health)
        self._line.intake.hold = bench.hold
        self._start(bench)
        stylus = StylusPage(station.data_dir)
        page = Page(station, self._line, self.status, [Gate(station, health), actions, bench, stylus])
        self._ledger.on_result.append(page.on_result)
        self._start(page)
        self._start(Chores("users", UserRecord(self._ledger.database, health).compare))
        if web.https_port:
            from speckleqc.web.access.https import Https

            self._start(Https(page.app, web, station.data_dir, THREADS))

    def _open_camera(self, role: str, settings: AnySettings) -> AdjustableCamera:
        wired = role == "speckle" and self.setup.station.trigger.type == "hardware"
        settings = with_held_controls(settings, self.setup.station.data_dir)
        return self._exits.enter_context(closing(AdjustableCamera(role, settings, self._health, wired=wired)))

    def _trigger(self) -> Service | None:
        """MQTT commands need no part of their own."""
        trigger, intake, speckle = self.setup.station.trigger, self._line.intake, self._cameras.get("speckle")
        if trigger.type == "interval":
            return Interval(trigger.seconds, intake.submit)
        if trigger.type == "hardware" and speckle:
            return TriggerLine(speckle, intake.pulses)
        if trigger.type == "modbus":
            from speckleqc.triggers.modbus import ModbusServer

            self._handshake = Handshake(intake.submit, self._book, self._ready, self._health)
            self._ledger.on_result.append(self._handshake.on_result)
            return ModbusServer(trigger, self._handshake)
        return None

    def _start(self, part: Service) -> None:
        part.start()
        self._exits.callback(part.stop)
        self._parts.append(part)
