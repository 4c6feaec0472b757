import json
import re
from dataclasses import replace

import pytest
from playwright.sync_api import Error, expect

from controller.audit.report.content import content_of
from controller.audit.report.html import render
from controller.audit.states import no_progress, range_of
from controller.model.codec import decode, encode
from controller.model.events.lifecycle import ControllerStarted
from store.reader import LogReader
from tests.audit.incident import write_log
from tests.audit.report.browser import Report, chromium

HOSTILE = "</script><!--<img src=x onerror=alert(1)>${policy}&amp;\"'"


def content(path):
    with LogReader(path) as log:
        lazy = content_of(log, range_of(log), no_progress)
        return lazy | {"nodes": [*lazy["nodes"]], "events": [*lazy["events"]]}


def with_hostile_names(entry):
    event = entry.event
    if isinstance(event, ControllerStarted):
        return replace(entry, event=replace(event, build=HOSTILE))
    body = encode(event).replace(b"secret", json.dumps(HOSTILE)[1:-1].encode())
    return replace(entry, event=decode(type(event).__name__, event.version, body))


def crowded(one_day):
    """Fifty groups, and 30,000 decisions among them."""
    start, length = one_day["start"], one_day["end"] - one_day["start"]
    groups = [one_day["groups"][-1] | {"key": f"g/{n}", "name": f"pool-{n}"} for n in range(50)]
    events = [
        {
            "seq": n + 1,
            "decision": n + 1,
            "time": start + length * n / 30_000,
            "kind": "scale-up",
            "mark": ("up", "down", "problem")[n % 3],
            "listed": True,
            "text": f"Decision about pod-{n}x",
            "subjects": [f"group/g/{n % 50}"],
        }
        for n in range(30_000)
    ]
    return one_day | {"groups": groups, "events": events, "nodes": []}


@pytest.fixture(scope="module")
def pages(day, incident, tmp_path_factory):
    folder, one_day = tmp_path_factory.mktemp("pages"), content(day.store)
    hostile = write_log(folder / "hostile.db", [*map(with_hostile_names, incident.entries)])
    contents = {"day": one_day, "hostile": content(hostile), "crowded": crowded(one_day)}
    for name, each in contents.items():
        (folder / f"{name}.html").write_text("".join(render(each)), encoding="utf-8")
    return folder, one_day


@pytest.fixture(scope="module")
def browser(pages):
    with chromium() as opened:
        yield opened


@pytest.fixture
def show(browser, pages):
    # Not UTC, because the page must not follow the reader's zone.
    size = {"width": 1400, "height": 900}
    context = browser.new_context(viewport=size, offline=True, timezone_id="Asia/Kolkata")
    yield lambda name: Report(context, pages[0] / f"{name}.html")
    context.close()


@pytest.fixture
def share(pages):
    """How far along the day's axis a time of day lies."""
    start, end = pages[1]["start"], pages[1]["end"]
    return lambda hour: (hour * 3600 - start % 86400) / (end - start)


def test_a_click_on_a_mark_tells_the_decision_and_leads_on_to_its_node(show, share):
    report = show("day")
    page = report.page
    assert page.locator(".chart h2").all_inner_texts() == [
        "Pending pods",
        "on-demand",
        "spot",
        "web",
    ]

    x, y = report.point("on-demand", share(10.75))
    page.mouse.move(x, y - 12)
    expect(report.chart("on-demand").locator(".tip")).to_contain_text("Scale up on-demand")
    page.mouse.click(x, y - 12)
    for part in ("10:45:00", "from 0 to 1", "1 node usable after 1m", "spot: it is backing off"):
        assert part in report.story()

    page.click("#story .link")
    assert "was removed by Capstan at 2026-01-05 10:57" in report.story()
    page.keyboard.press("Escape")
    expect(page.locator("#story")).to_be_hidden()
    report.chart("web").locator(".bar").first.click()
    assert "rollout of web" in report.story()
    assert (report.complaints, report.requests) == ([], [page.url])


def test_any_part_of_a_replacement_opens_its_whole_story(show):
    report = show("day")
    page = report.page
    assert re.search(r"0\.4\s+Hourly cost|Hourly cost\s+0\.4", page.inner_text("#totals"))

    page.locator("#list .row", has_text="Remove from on-demand").click()
    assert page.inner_text("#story h2").startswith("Replace node on-demand")
    for part in ("Done after 1m15s", "Scale up spot from 0 to 1", "Remove from on-demand"):
        assert part in report.story()
    assert report.complaints == []


def test_a_drag_zooms_every_chart_and_the_list_and_a_search_narrows_them(show, share):
    report = show("day")
    page, whole = report.page, report.rows()

    (x, y), (later, _) = report.point("web", share(10)), report.point("web", share(11))
    page.mouse.move(x, y + 20)
    page.mouse.down()
    page.mouse.move(later, y + 20, steps=3)
    page.mouse.up()
    expect(page.locator("#range")).to_contain_text(re.compile(r"^(59m|1h)"))
    assert report.rows()[0].startswith("Scale up spot")
    assert not any("web" in row for row in report.rows())
    x, y = report.point("spot", 0.6)
    page.mouse.move(x, y + 20)
    expect(report.chart("spot").locator(".readout")).to_contain_text("0 ready · 1 replica")
    expect(report.chart("Pending pods").locator(".readout")).to_contain_text("1 pending")

    page.mouse.dblclick(x, y + 20)
    assert report.rows() == whole
    page.fill("#search", "BACKUP stuck")
    assert [row.startswith("The deletion of Machine") for row in report.rows()] == [True, True]
    assert page.locator(".chart:visible h2").all_inner_texts() == ["Pending pods", "web"]
    assert report.complaints == []


def test_the_page_follows_the_colour_scheme_and_a_narrow_screen(show):
    page = show("day").page
    background = "getComputedStyle(document.body).backgroundColor"
    drawing = "document.querySelector('canvas').toDataURL()"
    light = page.evaluate(background), page.evaluate(drawing)

    page.emulate_media(color_scheme="dark")
    eventually(page, f"{drawing} !== {json.dumps(light[1])}")
    assert page.evaluate(background) != light[0]
    page.set_viewport_size({"width": 420, "height": 800})
    eventually(page, "document.documentElement.scrollWidth <= 420")


def eventually(page, condition):
    """Playwright's own waiting needs `eval`, which the page forbids."""
    next_frame = "new Promise(requestAnimationFrame)"
    assert any(page.evaluate(f"{next_frame}.then(() => {condition})") for _ in range(300))


def test_hostile_names_stay_text_everywhere(show):
    report = show("hostile")
    page = report.page
    assert any(HOSTILE in name for name in page.locator(".chart h2").all_text_contents())
    assert HOSTILE in page.text_content("#colophon")
    for tab in ("highlights", "events", "nodes"):
        page.click(f"[data-list={tab}]")
        page.fill("#search", "<img")
        page.locator("#list .row").first.click()
        assert HOSTILE in page.text_content("#story")
        assert page.locator("img").count() == 0
    page.click("[data-list=events]")
    assert "\\x1b[2J\\u202e" in page.text_content("#list")
    assert (report.complaints, report.requests) == ([], [page.url])


def test_the_policy_forbids_loading_and_markup_from_strings(show):
    page = show("day").page
    # A data URL would load even offline, so only the policy can refuse it.
    refused = page.evaluate(
        """new Promise((resolve) => {
            addEventListener("securitypolicyviolation", (e) => resolve(e.effectiveDirective));
            fetch("data:text/plain,x").then(() => resolve("loaded"), () => {});
        })"""
    )
    assert refused == "connect-src"
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")


def test_a_crowded_report_draws_only_what_is_in_sight_and_finds_the_rest(show):
    report = show("crowded")
    page = report.page
    assert page.locator(".chart").count() == 51
    assert page.locator("canvas").count() < 12
    assert len(report.rows()) == 100
    page.click("text=Show more (29,900 left)")
    assert len(report.rows()) == 200

    report.chart("pool-49").scroll_into_view_if_needed()
    expect(report.chart("pool-49").locator("canvas")).to_be_visible()
    page.fill("#search", "pod-29987x")
    assert report.rows() == ["Decision about pod-29987x"]
    assert page.locator(".chart:visible h2").all_inner_texts() == ["Pending pods", "pool-37"]
    assert report.complaints == []
