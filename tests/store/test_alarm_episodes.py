"""Pages of alarms, against a plain walk through every record."""

from itertools import islice
from random import Random

from streamproc.console import alarms as console
from streamproc.domain.alarms import Alarm
from streamproc.domain.times import EARLIEST, LATEST
from streamproc.store.alarms import episodes
from streamproc.store.records import add_record
from tests.support.fleet import open_fleet
from tests.support.service import write_config


def add_alarms(fleet, random, count):
    """Give each episode as its station, the ids of its changes, and the times of its start and its end."""
    found, ongoing, store = [], {}, fleet.store
    with fleet.transaction():
        ids = {name: fleet.stations.get(name, create=True).history.id for name in "ab"}
        for step in range(count):
            name, analyte, time = random.choice("ab"), random.choice("xyz"), step + random.randint(0, 9)
            add_record(store, ids[name], alarm := Alarm(time, "drift", analyte, random.random() < 0.6, ""))
            if alarm.active:
                if (name, analyte) not in ongoing:
                    found.append(ongoing.setdefault((name, analyte), [name, [], time, LATEST]))
                ongoing[name, analyte][1].append(store.last_id("records"))
            elif (name, analyte) in ongoing:
                ongoing.pop((name, analyte))[3] = time
    return found


def test_any_page_is_what_a_walk_through_all_records_gives(tmp_path):
    random = Random(0)
    with open_fleet(write_config(tmp_path)) as fleet:
        every = add_alarms(fleet, random, 200)
        for _ in range(300):
            station, active, backwards = (
                random.choice([None, "a"]),
                random.random() < 0.2,
                random.random() < 0.5,
            )
            start, end = (
                random.choice([EARLIEST, random.randint(0, 220)]),
                random.choice([LATEST, random.randint(0, 220)]),
            )
            first = random.choice([None, random.randint(0, 220)])
            ordered = [one for one in every if first is None or one[1][0] >= first]
            if backwards:  # by the alarms' own times, which a backlog takes out of the order of their numbers
                ordered = sorted(every, key=lambda one: (one[2], one[1][0]), reverse=True)
                if first is not None:
                    ordered = ordered[first % len(every) :]
                    first = ordered[0][1][0]
            wanted = [
                ids
                for name, ids, on, off in ordered
                if station in (None, name) and on <= end and off >= (LATEST if active else start)
            ]
            found = episodes(fleet.store, station, active, start, end, first, backwards)
            assert [[change.id for change in one.changes] for one in found] == wanted


def test_the_console_s_pages_run_from_the_newest_alarm_to_the_oldest(tmp_path):
    with open_fleet(write_config(tmp_path)) as fleet:
        every = add_alarms(fleet, Random(0), 600)
        page = console.alarm_context(fleet.store, None, (0, 1_000))
        older = console.alarm_context(fleet.store, None, (0, 1_000), page["older_alarm"])
    shown = [alarm.since for alarm in page["alarms"] + older["alarms"]]
    assert shown == sorted((on for _, _, on, _ in every), reverse=True)


def test_a_page_costs_no_more_after_a_long_history(tmp_path):
    def steps(count):
        with open_fleet(write_config(tmp_path / str(count))) as fleet:
            add_alarms(fleet, Random(0), count)
            taken = []
            fleet.store.sql.set_progress_handler(lambda: taken.append(1), 10)
            for terms in ({}, {"first": count - 100}, {"start": count - 100}, {"active_only": True}):
                for station in (None, "a"):
                    assert list(islice(episodes(fleet.store, station, **terms), 10))
                    assert list(islice(episodes(fleet.store, station, newest_first=True, **terms), 10))
            return len(taken)

    assert steps(4_000) < 2 * steps(200)
