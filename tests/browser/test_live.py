"""The live page at `/`."""

import re

from playwright.sync_api import expect

from service.api.auth import mint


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

    page.fill("#token", mint("x" * 64, "me", "foreview-demo", 600))
    page.press("#token", "Enter")
    expect(page.locator("#fault")).to_contain_text("the token is not valid")
    page.fill("#token", mint(guarded.secret, "me", "foreview-demo", 600))
    page.press("#token", "Enter")
    expect(page.locator("#unlock")).to_be_hidden()
    expect(page.locator("#viewers")).to_have_text("under 3 viewers")

    error = {"error": {"cause": "invalid", "field": None, "message": "<b>bold</b>"}}
    page.route("**/predict", lambda route: route.fulfill(status=422, json=error))
    expect(page.locator("#fault")).to_contain_text("<b>bold</b>")


def test_the_client_and_its_types_are_served_without_a_token(guarded):
    for path, kind in (("/foreview.js", "text/javascript"), ("/foreview.d.ts", "text/plain")):
        reply = guarded.http.get(path)
        assert reply.headers["content-type"] == f"{kind}; charset=utf-8"
        assert "export class Foreview" in reply.text
