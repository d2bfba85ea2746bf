"""Alarms, review, visits and model history, in Chromium on a desktop and on a phone. Each job undoes itself."""

import openpyxl
import pytest
from playwright.sync_api import expect

from streamproc.domain.events import Event
from streamproc.domain.times import DAY, HOUR, now
from streamproc.simulation.river import simulate_station
from streamproc.store.database import Store
from streamproc.store.marks import read_marks
from tests.console.test_looking import PARIS, Visitor
from tests.support.browser import PHONE, watched_page
from tests.support.console import serving
from tests.support.fleet import open_fleet
from tests.support.hindsight import play
from tests.support.sensors import series
from tests.support.servers import InfluxDB, wait_for
from tests.support.service import write_config
from tests.support.valley import MARKUP, ZONE

STATIONS = f"""
[defaults]
timezone = "{ZONE}"
silent_after = "0s"
lab_overdue = "0s"
[stations.up]
recipe = "pls"
retune = false
[stations.weir]
limits = {{ do = {{ min = 5 }} }}
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """`up` has a window that fouls, so hindsight has something to give. `weir` is short of oxygen."""
    folder, river = (
        tmp_path_factory.mktemp("doing"),
        simulate_station(
            days=140,
            interval="3h",
            analytes=["cod"],
            fouling_per_day=0.15,
            cleaning_every="28d",
            lab_blunders=0,
        ),
    )
    with InfluxDB(folder / "influxdb") as influxdb:
        path = write_config(folder, influxdb=influxdb, extra=STATIONS)
        play(path, [river.spectra], river.labs, river.events)
        with open_fleet(path) as fleet, fleet.transaction():
            last = int(river.spectra.times[-1])
            fleet.stations.get("up").history.count_frames(len(river.spectra), last, now())
            low = series(do=[3 + step / 50 for step in range(12)], step=HOUR, start=now() - 12 * HOUR)
            fleet.stations.get("weir", create=True).station.take_sensors(low)
        with serving(path) as console:
            console.influxdb, console.start = influxdb, int(river.spectra.times[0])
            yield console


class Doer(Visitor):
    def fill(self, **fields):
        for label, text in fields.items():
            self.page.get_by_role("dialog").get_by_label(label).first.fill(text)

    def submit(self, verb, answer):
        self.page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()
        expect(self.page.locator("#toast")).to_contain_text(answer)
        self.page.locator("#toast").click()

    def do(self, control, verb, answer, **fields):
        self.press(control, "button")
        self.fill(**fields)
        self.submit(verb, answer)


@pytest.fixture(scope="module", params=["desktop", "phone"])
def doer(request, browser, served):
    by_touch = request.param == "phone"
    with watched_page(browser, **(PHONE if by_touch else {})) as page:
        doer = Doer(page, served.url, by_touch)
        doer.open("/stations/up")
        yield doer


def typed(moment):
    return PARIS.minute(moment)[:16].replace(" ", "T")


def failed_in_influxdb(served, hour):
    rows = served.influxdb.query(f"SELECT failed FROM record WHERE station = 'up' AND time = {hour}000")
    return rows[0]["failed"] if rows else None


def test_a_period_is_marked_by_a_drag_or_by_typing_and_influxdb_follows(doer, served):
    page, hour = doer.page, (served.start + 120 * DAY) // HOUR * HOUR
    page.get_by_label("Drag on the chart to mark").check()
    doer.drag(hour - 5 * DAY, hour + 5 * DAY)
    doer.fill(Reason=MARKUP)
    doer.submit("Mark", "Invalidated COD from")
    with Store(served.service.config.state_dir) as store:
        mark = read_marks(store, store.station("up").id)[-1]
    assert (mark.start, mark.end) == pytest.approx((hour - 5 * DAY, hour + 5 * DAY), abs=DAY)
    wait_for(lambda: failed_in_influxdb(served, hour) == 1)
    expect(page.locator("#review li").first).to_contain_text(MARKUP)
    expect(page.locator(".story .rebuilt").first).to_contain_text(f"ark {mark.number}: COD from")
    doer.do("Undo mark", "Undo mark", "undone")
    wait_for(lambda: failed_in_influxdb(served, hour) == 0)
    expect(page.locator(f"#mark-{mark.number}")).to_have_count(0)

    doer.press("Mark a period", "button")
    page.get_by_label("Verdict").select_option("doubted")
    doer.fill(From=typed(hour), To=typed(hour + HOUR), Reason="weed")
    doer.submit("Mark", f"Doubted COD from {PARIS.stamp(hour)}")
    expect(page.locator("#review li").first).to_contain_text("weed")  # or an older mark would be undone
    doer.do("Undo mark", "Undo mark", "undone")
    expect(page.locator("#review")).not_to_contain_text("weed")


def test_hindsight_is_seen_beside_the_published_values_taken_and_discarded(doer, served):
    page = doer.page
    doer.press("Hindsight", "button")
    doer.press("Preview", "button")
    expect(page.locator("#chart-hindsight .legend")).to_contain_text("Published")
    expect(page.locator("#review [id^=revision]")).to_have_count(0)
    form = {"from": "2001-01-01T00:00", "to": "2001-02-01T00:00", "analyte": "cod", "step": "another"}
    assert served.http.post("/stations/up/hindsight", data=form).status_code == 400
    doer.submit("Take it", "values from hindsight")
    doer.do("Discard", "Discard", "Discarded revision", Reason="a trial")
    expect(page.locator("#review [id^=revision]")).to_have_count(0)


def test_a_month_is_approved_reported_and_reopened(doer, served):
    page, month = doer.page, PARIS.minute(served.start + 100 * DAY)[:7]
    doer.do("Approve a month", "Approve", f"Approved {month}", Month=month)
    doer.press("Report", "button")
    doer.fill(Month=month)
    for button, ending in (("Report", "html"), ("Workbook", "xlsx")):
        with page.expect_download(timeout=90_000) as saved:
            page.get_by_role("dialog").get_by_role("button", name=button).click()
        assert saved.value.suggested_filename.endswith(f"{month}.{ending}")
    with saved.value.path().open("rb") as file:
        assert openpyxl.load_workbook(file).sheetnames
    doer.press("Close", "button")
    doer.do("Reopen", "Reopen", "Reopened", Reason="a late sheet")
    assert "draft" in served.http.get(f"/report?month={month}&station=up").headers["content-disposition"]


def test_a_visit_is_explained_edited_and_withdrawn_and_influxdb_follows(doer, served):
    page, time = doer.page, now() // HOUR * HOUR - (1 + doer.by_touch) * DAY

    def in_influxdb():
        return served.influxdb.query(
            f"SELECT * FROM event WHERE time >= {time}000 AND time < {time + 2 * HOUR}000"
        )

    doer.press("Log a visit", "button")
    for kind, effect in (
        ("probe_swap", "become suspect"),
        ("maintenance_start", "Readings fail"),
        ("note", "changes no"),
    ):
        page.get_by_role("dialog").get_by_label("What happened").select_option(kind)
        expect(page.locator(".effect:visible")).to_contain_text(effect)
    doer.fill(When=typed(time), Remarks="first")
    doer.submit("Record", "Recorded at")
    wait_for(lambda: "first" in str(in_influxdb()))
    expect(page.locator("[aria-labelledby=visits-title] li:not(.withdrawn)").first).to_contain_text("first")
    doer.do("Edit the visit", "Save", "Changed to", When=typed(time + HOUR), Remarks="second")
    wait_for(lambda: "second" in str(in_influxdb()))
    assert [
        (one.time, one.text) for one in served.records(Event) if one.kind == "note" and not one.withdrawn
    ] == [(time + HOUR, "second")]
    expect(page.locator("[aria-labelledby=visits-title] li:not(.withdrawn)").first).to_contain_text("second")
    doer.do("Withdraw the visit", "Withdraw", "Withdrawn")
    assert all(one.withdrawn for one in served.records(Event) if one.kind == "note")


def test_an_alarm_is_acknowledged_silenced_and_listed(doer):
    page, alarms = doer.page, doer.page.locator("#alarms")
    doer.open("/stations/weir")
    expect(alarms).to_contain_text("since 20")
    doer.do("Acknowledge", "Acknowledge", "Acknowledged", Note=MARKUP)
    doer.do("Silence", "Silence", "Silenced until", Until=typed(now() + 3 * DAY))
    doer.open("/alarms?span=30d")
    expect(alarms).to_contain_text(MARKUP)
    expect(alarms).to_contain_text("silenced")
    doer.do("Take back", "Take back", "taken back")
    doer.do("End silence", "End silence", "ended")
    expect(alarms).not_to_contain_text("silenced")
    expect(alarms).not_to_contain_text("Acknowledged by")
    page.get_by_label("Month").fill("2001-01")
    doer.press("Show month", "button")
    expect(alarms).to_contain_text("No alarm was on then")
