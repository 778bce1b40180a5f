"""Ten stations share one broker for five minutes, through its restart: `make plant-trial`."""

import time
from contextlib import ExitStack, closing

import pytest
from support.sparkplug import values
from support.station import Daemon, part, write_station

from speckleqc.publish.sparkplug.wire import Payload
from speckleqc.store.schema import FILE_NAME, open_read_only

NAMES = [f"line-{number}" for number in range(1, 11)]
RUN_S, OUTAGE_S = 300, 20


@pytest.mark.timeout(1500)
def test_ten_stations_lose_nothing(broker, tmp_path):
    # Sparkplug data go at QoS 0, which Mosquitto otherwise drops until the witness too is back.
    broker.config += "\nqueue_qos0_messages true"
    broker.restart()
    witness = broker.listen()
    shared = {"frames": [part().before, part().after], "sparkplug": {"group": "plant"}}
    with ExitStack() as stack:
        daemons = []
        for name in NAMES:
            trigger = {"type": "interval", "seconds": 1}
            config = write_station(tmp_path / name, broker.port, station=name, trigger=trigger, **shared)
            daemons.append(stack.enter_context(Daemon(config)))
            witness.prefix = f"speckleqc/{name}/"
            witness.status()
            assert witness.command("reference")["ok"]
        time.sleep((RUN_S - OUTAGE_S) / 2)
        broker.stop()
        time.sleep(OUTAGE_S)
        broker.start()
        time.sleep((RUN_S - OUTAGE_S) / 2)
        assert [daemon.stop() for daemon in daemons] == [0] * len(NAMES)

    for name, daemon in zip(NAMES, daemons, strict=True):
        witness.prefix = f"speckleqc/{name}/"
        witness.status(online=False)
        with closing(open_read_only(daemon.config.parent / "data" / FILE_NAME)) as database:
            (last_id,) = database.execute("SELECT max(id) FROM results").fetchone()
        arrived = [result["id"] for result in witness.seen("result")]
        data = [Payload.FromString(m.payload) for m in witness.raw(f"spBv1.0/plant/NDATA/{name}")]
        tagged = [values(payload)["Result/Id"] for payload in data if "Result/Id" in values(payload)]
        print(f"{name}: {last_id} results, {len(arrived)} as JSON, {len(tagged)} as Sparkplug")
        assert last_id > 0.9 * RUN_S
        assert list(dict.fromkeys(arrived)) == list(dict.fromkeys(tagged)) == list(range(1, last_id + 1))
