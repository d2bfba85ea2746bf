"""The wire format, with nothing but paho-mqtt: ten frames, a lab result and a cleaning.

python simulators/publish.py HOST PORT STATION
"""

import json
import math
import random
import sys
from datetime import UTC, datetime, timedelta

import paho.mqtt.publish

host, port, station = sys.argv[1:]
now = datetime.now(UTC).replace(microsecond=0)


def message(topic, time, **fields):
    payload = json.dumps({"time": time.isoformat(), **fields})  # a time needs its zone
    return {"topic": f"streamproc/{station}/{topic}", "payload": payload, "qos": 1}


def absorbance(nm):
    """Nitrate's peak, organic matter's slope and a little noise, in Abs/m. None is a missing channel."""
    if nm > 735:
        return None
    value = 200 * math.exp(-(((nm - 202) / 18) ** 2)) + 18 * math.exp((254 - nm) / 70) + random.gauss(1, 0.05)
    return round(value, 3)


messages = [
    message(
        "spectrum",
        now - timedelta(minutes=age),
        wavelengths={"start": 200, "step": 2.5},  # or a list
        unit="abs/m",  # or "au", with path_mm
        absorbance=[absorbance(200 + 2.5 * channel) for channel in range(221)],
    )
    for age in range(10, 0, -1)
]
# A lab result carries the time of sampling, however many days later it is sent.
messages.append(message("lab", now - timedelta(minutes=5), analyte="cod", value=14.2, unit="mg/L"))
messages.append(message("event", now, kind="cleaning", text="wiped both windows"))

paho.mqtt.publish.multiple(messages, hostname=host, port=int(port))
