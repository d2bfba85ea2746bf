"""A gateway as one would script it: pandas, a SQLite spool, and JSON batches that wait for their receipts.

python spooling_script.py FOLDER SPOOL PORT STATION
"""

import json
import queue
import sqlite3
import sys
from pathlib import Path

import pandas as pd
from paho.mqtt.client import CallbackAPIVersion, Client

folder, spool_path, port, station = sys.argv[1:]
spool = sqlite3.connect(spool_path)
spool.executescript("PRAGMA journal_mode = WAL; CREATE TABLE frames (id INTEGER PRIMARY KEY, body TEXT)")
for path in sorted(Path(folder).iterdir()):
    table = pd.read_csv(path, sep="\t", skiprows=1)
    times = pd.to_datetime(table.iloc[:, 0], format="%Y.%m.%d  %H:%M:%S").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    frames = pd.DataFrame({"time": times, "status": table.iloc[:, 1]})
    frames["wavelengths"] = [{"start": 200, "step": 2.5}] * len(table)
    frames["absorbance"] = list(table.iloc[:, 2:].to_numpy())
    bodies = frames.to_json(orient="records", lines=True, double_precision=4).splitlines()
    with spool:
        spool.executemany("INSERT INTO frames VALUES (NULL, ?)", zip(bodies))

receipts = queue.SimpleQueue()
client = Client(CallbackAPIVersion.VERSION2)
client.on_message = lambda _, __, message: receipts.put(json.loads(message.payload)["receipt"])
client.connect("127.0.0.1", int(port))
client.subscribe(f"streamproc/{station}/stored", 1)
client.loop_start()
while rows := spool.execute("SELECT * FROM frames ORDER BY id LIMIT 500").fetchall():
    last = str(rows[-1][0])
    batch = "[" + ",".join(body for _, body in rows)[:-1] + f',"receipt":"{last}"}}]'
    client.publish(f"streamproc/{station}/spectrum", batch, 1)
    if receipts.get(timeout=60) == last:
        with spool:
            spool.execute("DELETE FROM frames WHERE id <= ?", (last,))
print("done", flush=True)
sys.stdin.read()
