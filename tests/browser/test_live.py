"""The first pages that a newcomer opens: the live page at `/`, and the API's at `/docs`."""

import re
import signal

import pytest
from playwright.sync_api import expect

from service.api.auth import mint
from tests.servers import Service

NOT_ANSWERING = "No prediction: the service is not answering. Trying again."


def expect_maps(page, count):
    expect(page.locator("figcaption", has_text="yaw")).to_have_count(count)


def paste(page, token):
    page.fill("#token", token)
    page.press("#token", "Enter")


def test_a_lone_newcomer_sees_predictions_and_a_simulated_audience(page, memory_service):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(memory_service.url)
    expect(page.locator("#transport")).to_have_text("WebSocket")
    expect(page.locator("#latency")).to_have_text(re.compile(r"^\d+\.\d ms$"))
    expect(page.locator("figcaption")).to_have_count(5)

    # The width of the view is 150° of drag.
    box = page.locator("#view").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.2, box["y"] + 50, steps=4)
    page.mouse.up()
    expect(page.locator("figcaption").first).to_have_text(re.compile(r"yaw (8|9)\d°"))
    red, _, blue, _ = page.locator("figure canvas").first.evaluate(
        "(canvas) => [...canvas.getContext('2d').getImageData(250, 90, 1, 1).data]"
    )
    assert red > 200 and blue < 140, "the tile at yaw 100 is hot"

    expect(page.locator("#viewers")).to_have_text(re.compile(r"^\d+ viewers, simulated"))
    expect(page.locator("#used")).to_contain_text("audience")
    page.uncheck("#simulate")
    expect(page.locator("#viewers")).to_have_text("under 3 viewers")
    assert all(url.startswith(memory_service.url) for url in urls)


def test_it_asks_for_a_token_and_shows_the_services_words_as_text(page, guarded):
    page.route_web_socket("**/stream", lambda socket: socket.close())
    page.goto(guarded.url)
    expect(page.locator("#unlock")).to_contain_text("foreview token me --video foreview-demo")
    expect(page.locator("#unlock")).to_be_visible()

    token = mint(guarded.secret, "me", "foreview-demo", 600)
    for wrong, reason in (
        (token[:20], "that is not a whole token"),
        (token[:-8], "is cut off"),
        (token[:60], "that is not a whole token"),
        (mint(guarded.secret, "me", "another", 600), "the token is for another video"),
    ):
        paste(page, wrong)
        expect(page.locator("#refusal")).to_contain_text(reason)
        assert "Error" not in page.inner_text("body")
    paste(page, token)
    expect(page.locator("#unlock")).to_be_hidden()
    expect(page.locator("#viewers")).to_have_text("under 3 viewers")

    error = {"error": {"cause": "invalid", "field": None, "message": "<b>bold</b>"}}
    page.route("**/predict", lambda route: route.fulfill(status=422, json=error))
    expect(page.locator("#fault")).to_contain_text("<b>bold</b>")


def test_a_service_that_hangs_or_stops_is_never_shown_as_live(page, start):
    service = start(Service).ready()
    # The client's requests now never time out, so the page must notice a hang by itself.
    page.add_init_script("AbortSignal.timeout = () => new AbortController().signal")
    page.goto(service.url)
    for fault in (signal.SIGSTOP, signal.SIGKILL):
        service.send(signal.SIGCONT)
        expect_maps(page, 5)
        expect(page.locator("#viewers")).to_contain_text("viewers")
        expect(page.locator("#fault")).to_be_hidden()
        service.send(fault)
        expect(page.locator("#fault")).to_have_text(NOT_ANSWERING)
        expect_maps(page, 0)
        expect(page.locator("#viewers")).to_be_empty()
    # By the second failure, the client has reported the first.
    for _ in range(2):
        page.wait_for_event("requestfailed", lambda request: "simulated" not in request.url)
    assert page.inner_text("#fault") == NOT_ANSWERING


@pytest.mark.parametrize("length", [20, None], ids=["cut-off token", "whole token"])
def test_the_switch_comes_back_when_tokens_are_no_longer_needed(page, start, length):
    secret = "s" * 64
    service = start(Service, env={"FOREVIEW_SECRET": secret}).ready()
    page.goto(service.url)
    paste(page, mint(secret, "me", "foreview-demo", 600)[:length])
    expect(page.locator("#refusal" if length else "#latency")).to_contain_text(re.compile(r"\w"))
    expect(page.locator("#simulate")).to_be_disabled()

    service.stop()
    expect(page.locator("#fault")).to_have_text(NOT_ANSWERING)
    start(Service, port=service.port)
    expect(page.locator("#simulate")).to_be_enabled()
    expect(page.locator("#viewers")).to_contain_text("simulated")
    expect(page.locator("#unlock")).to_be_hidden()


def test_a_phone_shows_the_view_and_every_map_at_once_and_nothing_overflows(page, memory_service):
    page.goto(memory_service.url)
    expect(page.locator("#used")).to_contain_text("audience")
    for width, height in ((360, 560), (320, 560), (740, 330)):
        page.set_viewport_size({"width": width, "height": height})
        for part in page.locator("#view, figure").all():
            expect(part).to_be_in_viewport(ratio=0.99)
        overflowing = page.locator("html, .card, .card :is(h2, p, dd, figcaption)").evaluate_all(
            "(all) => all.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.outerHTML)"
        )
        assert overflowing == []


def test_the_api_pages_predict_example_works_as_it_stands(page, memory_service):
    page.goto(f"{memory_service.url}/docs")
    page.get_by_text("/v1/sessions/{id}/predict").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    answer = page.locator(".live-responses-table tbody")
    expect(answer.locator(".response-col_status")).to_have_text("200")
    expect(answer).to_contain_text('"windows"')


def test_the_client_and_its_types_are_served_without_a_token(guarded):
    for path, kind in (("/foreview.js", "text/javascript"), ("/foreview.d.ts", "text/plain")):
        reply = guarded.http.get(path)
        assert reply.headers["content-type"] == f"{kind}; charset=utf-8"
        assert "export class Foreview" in reply.text
