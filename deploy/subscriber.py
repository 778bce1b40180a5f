"""Print every station's verdicts and events: python subscriber.py [HOST [PORT]]. Needs only paho-mqtt."""

import json
import sys
from collections import defaultdict, deque

from paho.mqtt.client import CallbackAPIVersion, Client

last_ids = {}
recent_ids = defaultdict(lambda: deque(maxlen=1000))  # by topic; a database would use a unique key


def on_connect(client, userdata, flags, reason, properties):
    print(f"Connection: {reason}", flush=True)
    client.subscribe([(f"speckleqc/+/{name}", 1) for name in ("result", "resent", "event")])


def on_message(client, userdata, message):
    _, station, name = message.topic.split("/")
    body = json.loads(message.payload)
    if name == "resent":  # an old part: store it if you lack it, and never act on it
        print_result(body, "(sent again)")
    elif body["id"] not in recent_ids[message.topic]:  # delivery is at least once
        recent_ids[message.topic].append(body["id"])
        if name == "event":
            cause = " ".join(filter(None, (body["interface"], body["user"])))
            print(station, body["time"], f"{body['kind']} ({cause}):", body["message"], flush=True)
        else:
            check_for_gap(station, body["id"])
            print_result(body)


def check_for_gap(station, result_id):
    last_id = last_ids.get(station, result_id - 1)
    if result_id > last_id + 1:
        ask = json.dumps({"command": "resend", "first_id": last_id + 1, "last_id": result_id - 1})
        print(f"{station}: missed {last_id + 1} to {result_id - 1}. To get them, send {ask}")
    last_ids[station] = max(last_id, result_id)


def print_result(result, *notes):
    reasons = [reason["message"] for reason in result["reasons"]]
    print(
        result["station"],
        result["id"],
        result["part_id"] or "-",
        result["verdict"],
        *reasons,
        *notes,
        flush=True,
    )


# With a fixed id and a lasting session, the broker keeps results while this program is away.
client = Client(CallbackAPIVersion.VERSION2, client_id="verdict-printer", clean_session=False)
client.on_connect, client.on_message = on_connect, on_message
# For a secure broker: client.tls_set("plant-ca.crt"); client.username_pw_set("dashboard", password)
host = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1"
client.connect(host, int(sys.argv[2]) if len(sys.argv) > 2 else 1883)
client.loop_forever()
