"""Print the verdicts of every station: python subscriber.py [HOST [PORT]]. Needs only paho-mqtt."""

import json
import sys

from paho.mqtt.client import CallbackAPIVersion, Client

last_ids = {}


def on_connect(client, userdata, flags, reason, properties):
    print(f"Connection: {reason}", flush=True)
    client.subscribe("speckleqc/+/result", qos=1)


def on_message(client, userdata, message):
    result = json.loads(message.payload)
    station, result_id = result["station"], result["id"]
    last_id = last_ids.get(station, result_id - 1)
    if result_id <= last_id:
        return  # delivery is at least once
    if result_id > last_id + 1:
        print(f"{station}: missed {last_id + 1} to {result_id - 1}")
    last_ids[station] = result_id
    reasons = " ".join(reason["message"] for reason in result["reasons"])
    print(station, result_id, result["part_id"] or "-", result["verdict"], reasons, flush=True)


# With a fixed id and a lasting session, the broker keeps results while this program is away.
client = Client(CallbackAPIVersion.VERSION2, client_id="verdict-printer", clean_session=False)
client.on_connect, client.on_message = on_connect, on_message
# For a secure broker: client.tls_set("plant-ca.crt"); client.username_pw_set("dashboard", password)
host = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1"
client.connect(host, int(sys.argv[2]) if len(sys.argv) > 2 else 1883)
client.loop_forever()
