import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect

from streamproc.console.wording import signed
from streamproc.domain.events import Event, EventKind
from streamproc.domain.records import Decision, DecisionKind, LabRecord, LabState
from streamproc.domain.times import HOUR, MINUTE, format_minute, now
from streamproc.runtime.mqtt.publisher import Publisher
from streamproc.service.admin.commands import AddEvent
from streamproc.store.database import Store
from streamproc.store.readings import readings_between
from tests.support.browser import watched_page
from tests.support.console import FRAMES, PASSWORD, figure, serving, station_config
from tests.support.fleet import frame_message, river
from tests.support.servers import wait_for

expect.set_options(timeout=90_000)
SHANGHAI = 8 * HOUR


def open_station(page, console):
    page.goto(f"{console.url}/stations/up")
    page.wait_for_selector("body[data-drawn]", timeout=90_000)


def drawn(page, chart, name):
    script = "(chart, name) => chart.data?.find(trace => trace.name === name)"
    return wait_for(lambda: page.locator(f"#chart-{chart}").evaluate(script, name))


def reading_of(console, frame):
    time = int(river().times[frame])
    with Store(console.service.config.state_dir) as store:
        return next(readings_between(store, store.station("up").id, time, time), None)


def publish_frame(console, frame):
    with Publisher(console.service.connection.broker) as publisher:
        message = frame_message(frame)
        publisher.publish(message.topic, message.payload)
    return wait_for(lambda: reading_of(console, frame))


def test_a_lab_result_is_entered_its_residual_shows_and_the_refit_is_rolled_back(console, page):
    published = reading_of(console, 800)
    sampled, value = int(published.times[0]), round(float(published.value[0, 0]) + 0.4, 2)
    residual = value - published.value[0, 0]
    page.goto(console.url)
    page.get_by_role("link", name="up", exact=True).click()
    page.get_by_role("button", name="Enter lab result").click()
    page.get_by_label("Sampled at").fill(format_minute(sampled).replace(" ", "T"))
    page.get_by_label("Value").fill("much")
    page.get_by_role("button", name="Save result").click()
    expect(page.get_by_role("alert")).to_contain_text("'much' is not a result")
    page.get_by_label("Value").fill(str(value).replace(".", ","))
    page.get_by_role("button", name="Save result").click()

    expect(page.locator("#toast")).to_contain_text(f"residual {signed(residual)}")
    expect(page.locator("#labs tbody", has_text=format_minute(sampled))).to_contain_text(signed(residual))
    assert drawn(page, "residuals", "Lab result")["y"] == [pytest.approx(residual, abs=1e-4)]
    assert drawn(page, "trend", "Lab result")["y"] == [value]

    expect(page.locator("#model-title")).to_contain_text("version 2")
    expect(page.locator("#model li").first).to_contain_text("Refitted")
    assert publish_frame(console, FRAMES).models[0] != published.models[0]
    page.get_by_role("button", name="Roll back").click()
    page.get_by_role("dialog", name="Roll COD back to version 1?").get_by_text(
        "Roll back", exact=True
    ).click()
    expect(page.locator("#model-title")).to_contain_text("version 1")
    expect(page.locator("#model li").first).to_contain_text("An operator went back")
    assert publish_frame(console, FRAMES + 1).models[0] == published.models[0]

    page.get_by_role("button", name="Pin", exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name="Pin").click()
    expect(page.locator("#model-title")).to_contain_text("pinned")
    assert console.records(Decision)[-1].kind is DecisionKind.PINNED

    page.get_by_role("button", name="Withdraw the result").click()
    page.get_by_role("dialog").get_by_role("button", name="Withdraw").click()
    expect(page.locator("#chart-residuals")).to_have_count(0)
    assert [record.state for record in console.records(LabRecord)] == [LabState.WITHDRAWN]
    expect(page.locator("#model li", has_text="results changed").first).to_contain_text("version 2")
    expect(page.locator('#model button[data-action="rollback"][data-version="2"]')).to_have_count(0)


def test_a_sheet_is_previewed_in_the_chosen_zone_and_changes_nothing_until_imported(console, page, tmp_path):
    times = [int(river().times[frame]) for frame in (700, 750)]
    rows = [f"{format_minute(time)};1{row},5" for row, time in enumerate(times)]
    (tmp_path / "lab.csv").write_text("\n".join(["Sampled;COD (mg/L)", *rows]))
    open_station(page, console)
    page.get_by_role("button", name="Upload lab sheet").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("File").set_input_files(tmp_path / "lab.csv")
    dialog.get_by_label("Time zone").fill("Asia/Shanghai")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog.get_by_role("table")).to_contain_text(format_minute(times[0] - SHANGHAI))

    dialog.get_by_label("Time zone").fill("UTC")
    expect(dialog.get_by_role("button", name="Import")).to_have_count(0)
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog.get_by_role("table")).to_contain_text(format_minute(times[0]))
    expect(dialog.get_by_role("heading", name="2 new")).to_be_visible()
    assert console.records(LabRecord) == []

    dialog.get_by_role("button", name="Import").click()
    expect(page.locator("#labs tbody")).to_have_count(2)
    stored = [(record.time, record.result.value) for record in console.records(LabRecord)]
    assert stored == [(times[0], 10.5), (times[1], 11.5)]


def test_a_sheets_question_is_answered_in_the_preview(console, page, tmp_path):
    (tmp_path / "lab.csv").write_text("Start,End,Nitrate (mg/L)\n2024-05-01 08:00,2024-05-02 08:00,2.5\n")
    open_station(page, console)
    page.get_by_role("button", name="Upload lab sheet").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("File").set_input_files(tmp_path / "lab.csv")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog).to_contain_text("or as the whole ion?")
    expect(dialog.get_by_role("button", name="Import")).to_have_count(0)
    dialog.get_by_role("button", name="Nitrogen").click()
    expect(dialog).to_contain_text("is no3_n")
    expect(dialog.get_by_role("button", name="Import")).to_be_visible()


def test_a_cleaning_is_recorded_by_keyboard_and_its_remark_stays_text(console, page):
    remark = '</script><img src=x onerror="throw 1"> %{x}'
    open_station(page, console)
    for _ in range(5):  # the two links in the bar, then the three actions
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("dialog").get_by_label("Remarks").focus()
    page.keyboard.type(remark)
    page.keyboard.press("Enter")
    expect(page.locator("[aria-labelledby=visits-title] li")).to_contain_text(remark)
    expect(page.get_by_role("button", name="Log a visit")).to_be_focused()
    (event,) = console.records(Event)
    assert (event.kind, event.text) == (EventKind.CLEANING, remark)
    assert abs(event.time - now()) < 30 * MINUTE  # not the 8 hours of a mistaken zone


def test_the_page_follows_new_frames_zooms_and_says_when_it_has_lost_the_service(tmp_path, page):
    with serving(station_config(tmp_path)) as console:
        open_station(page, console)
        page.get_by_role("link", name="7d").press("Enter")
        wait_for(lambda: len(drawn(page, "trend", "Reading")["y"]) == 7 * 24 + 1)
        newest = publish_frame(console, FRAMES)
        wait_for(lambda: drawn(page, "trend", "Reading")["y"][-1] == pytest.approx(newest.value[0, 0], 1e-5))
        expect(page.get_by_role("link", name="7d")).to_be_focused()

        page.locator("#chart-trend").scroll_into_view_if_needed()
        box = page.locator("#chart-trend .nsewdrag").first.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 3 / 4, box["y"] + 100, steps=3)
        page.mouse.up()
        zoomed = wait_for(lambda: len((trace := drawn(page, "trend", "Reading"))["y"]) < 50 and trace)
        assert (
            abs(zoomed["x"].index(format_minute(river().times[FRAMES - 70]).replace(" ", "T") + ":00") - 13)
            <= 1
        )
    expect(page.locator("#pulse")).to_contain_text("out of date")


def test_on_a_phone_it_signs_in_fits_the_screen_and_signs_out(locked_console, browser):
    phone = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "color_scheme": "dark"}
    with watched_page(browser, **phone) as page:
        page.goto(f"{locked_console.url}/stations/up")
        page.get_by_label("password").fill("a wrong one")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not the password")
        page.get_by_label("password").fill(PASSWORD)
        page.keyboard.press("Enter")
        assert drawn(page, "trend", "Reading")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.get_by_role("link", name="Fleet").click()
        expect(page.locator("#at-up")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("document.cookie") == ""
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


OTHER_SITE = """async (url) => {
  const note = () => new URLSearchParams({kind: "note", time: "now", text: "from elsewhere"});
  const worked = (attempt) => attempt.then(() => true, () => false);
  const events = `${url}/stations/up/events`;
  await worked(fetch(events, {method: "POST", body: note(), mode: "no-cors", credentials: "include"}));
  const embed = (tag, src) => new Promise((onload, onerror) =>
    document.body.append(Object.assign(document.createElement(tag), {src, onload, onerror})));
  await embed("iframe", `${url}/stations/up`);
  return {
    post: await worked(fetch(events, {method: "POST", body: note(), headers: {"X-Streamproc-Console": "1"}})),
    read: await worked(fetch(`${url}/stations/up`)),
    image: await worked(embed("img", `${url}/static/icon.svg`)),
  };
}"""


def test_another_sites_page_can_neither_read_nor_change_nor_frame_it(shared_console, browser, tmp_path):
    (tmp_path / "index.html").write_text(f'<a href="{shared_console.url}/stations/up">station</a>')
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site, browser.new_context() as context:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        assert page.evaluate(OTHER_SITE, shared_console.url) == {"post": False, "read": False, "image": False}
        assert "Enter lab result" not in page.frames[1].content()
        assert shared_console.records(Event) == []
        page.get_by_role("link").click()  # as from a dashboard
        expect(page.get_by_role("button", name="Enter lab result")).to_be_visible()
        site.shutdown()


def test_on_a_slow_line_no_button_is_offered_before_it_works(console, page):
    held = []
    page.route("**/forms.js", lambda route: held.append(route))
    page.goto(f"{console.url}/stations/up", wait_until="commit")
    button = page.get_by_role("button", name="Enter lab result")
    button.wait_for(state="attached")
    with pytest.raises(BrowserTimeout):
        button.click(timeout=1000)
    wait_for(lambda: page.evaluate("1") and held)[0].continue_()
    button.click()
    expect(page.get_by_label("Sampled at")).to_be_visible()


def test_a_queried_result_is_confirmed_its_import_undone_and_a_note_withdrawn(console, page):
    time, name = int(river().times[800]), "<b>lab<b>.csv"
    sheet = {"file": (name, f"time,cod\n{format_minute(time)}Z,9000\n")}
    assert "import 1" in console.http.post("/stations/up/sheets", files=sheet, data={"step": "import"}).text
    console.service.submit(AddEvent("up", Event(time, EventKind.NOTE, "100% of\ntwo lines")))
    open_station(page, console)

    def press(button, verb, outcome):
        page.get_by_role("button", name=button).click()
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.locator("#toast")).to_contain_text(outcome)

    press("Confirm the result", "Confirm", "Confirmed COD 9000")
    assert console.records(LabRecord)[0].result.confirmed
    press("Withdraw the visit", "Withdraw", "Withdrawn: note")
    expect(page.locator("[aria-labelledby=visits-title] li")).to_contain_text("withdrawn")
    assert "Note or probe swap" not in figure(console.http.get("/stations/up").text, "trend").traces

    page.goto(console.url)
    expect(page.locator("#import-1")).to_contain_text(name)
    press("Undo import 2", "Undo", "1 unconfirmed")
    press("Undo import 1", "Undo", "1 withdrawn")
    expect(page.locator("#import-1")).to_contain_text("by the console; undone by import 4")
    assert [record.state for record in console.records(LabRecord)] == [LabState.WITHDRAWN]
