"""A Sparkplug host's view of station line-1 in group plant."""

import json
import time

from speckleqc.publish.sparkplug.wire import Metric, Payload

VALUE_FIELDS = ("long_value", "double_value", "boolean_value", "string_value", "dataset_value")


def values(payload):
    """Each metric's value by name; None if it has none."""
    return {
        metric.name: next((getattr(metric, field) for field in VALUE_FIELDS if metric.HasField(field)), None)
        for metric in payload.metrics
    }


def ncmd(written):
    """As the specification advises, without data types."""
    fields = {bool: "boolean_value", str: "string_value", int: "long_value"}
    metrics = [Metric(name=name, **{fields[type(value)]: value}) for name, value in written.items()]
    return Payload(timestamp=int(time.time() * 1000), metrics=metrics).SerializeToString()


class Host:
    def __init__(self, listener):
        self.listener = listener
        self.wait = listener.wait
        self._decoded = []
        self._read = 0

    def messages(self):
        """The type and payload of all that the node has sent."""
        for message in self.listener.messages[self._read :]:
            self._read += 1
            if message.topic in [f"spBv1.0/plant/{kind}/line-1" for kind in ("NBIRTH", "NDATA", "NDEATH")]:
                self._decoded.append((message.topic.split("/")[2], Payload.FromString(message.payload)))
        return self._decoded

    def seen(self, kind):
        return [payload for found, payload in self.messages() if found == kind]

    def nth(self, kind, number=1):
        """Wait for a message of this type, counting from 1."""
        return self.wait(lambda: self.seen(kind)[number - 1 :])[0]

    def data(self, name, value):
        """Wait for an NDATA that gives the metric this value."""
        return self.wait(lambda: [p for p in self.seen("NDATA") if values(p).get(name) == value])[0]

    def result_ids(self):
        return [
            values(payload)["Result/Id"] for payload in self.seen("NDATA") if "Result/Id" in values(payload)
        ]

    def write(self, written, retain=False):
        self.listener.publish("spBv1.0/plant/NCMD/line-1", ncmd(written), qos=0, retain=retain)

    def state(self, online, timestamp, host="scada"):
        payload = json.dumps({"online": online, "timestamp": timestamp})
        self.listener.publish(f"spBv1.0/STATE/{host}", payload, retain=True).wait_for_publish()
