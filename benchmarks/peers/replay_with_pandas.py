"""A replay as one would script it: pandas writes the JSON, and paho sends a frame to a message at QoS 1.

python -m benchmarks.peers.replay_with_pandas SPECTRA PORT STATION
"""

import sys

import pandas as pd
from paho.mqtt.client import CallbackAPIVersion, Client

WINDOW = 1000  # messages in flight, well inside paho's 65,535 packet ids


def main(path, port, station):
    table = pd.read_csv(path).drop(columns="status", errors="ignore")
    frames = pd.DataFrame({"time": table.pop("time")})
    frames["wavelengths"] = [{"start": 200, "step": 2.5}] * len(table)
    frames["absorbance"] = list(table.to_numpy())
    bodies = frames.to_json(orient="records", lines=True, double_precision=4).splitlines()
    client = Client(CallbackAPIVersion.VERSION2)
    client.max_inflight_messages = WINDOW
    client.connect("127.0.0.1", int(port))
    for start in range(0, len(bodies), WINDOW):
        sent = [
            client.publish(f"streamproc/{station}/spectrum", body, 1)
            for body in bodies[start : start + WINDOW]
        ]
        while not sent[-1].is_published():
            client.loop()


if __name__ == "__main__":
    main(*sys.argv[1:])
