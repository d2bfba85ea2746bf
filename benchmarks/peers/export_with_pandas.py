"""Readings out of a plain SQLite table, as one would script it.

python export_with_pandas.py DATABASE START OUT [daily]
"""

import sqlite3
import sys

import pandas as pd

database, start, out, *daily = sys.argv[1:]
columns = "time, analyte, value, flag" if daily else "time, analyte, value, lower, upper, flag, reason, model"
query = f"SELECT {columns} FROM readings WHERE station = 's0' AND time >= ? ORDER BY time"
table = pd.read_sql_query(query, sqlite3.connect(database), params=(int(start),))
table["time"] = pd.to_datetime(table["time"], unit="us")
if daily:
    days = [table["time"].dt.floor("D"), table["analyte"]]
    counts = table["flag"].groupby(days).value_counts().unstack(fill_value=0)
    usable = table["value"].where(table["flag"] != 4).groupby(days)
    counts.join(usable.agg(["mean", "median", "min", "max"])).to_csv(out)
elif out.endswith(".parquet"):
    table.to_parquet(out, index=False)
else:
    table.to_csv(out, index=False)
