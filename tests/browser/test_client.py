"""The JavaScript client, in a browser, against a real service."""

import json

import pytest

from service.api.auth import mint

# A viewer who faces 90° to the right, at 41.2 s of a paused video.
VIEWER = """async (request) => {
  const { Foreview } = await import("/foreview.js");
  const clock = { currentTime: 41.2, playbackRate: 1, paused: true };
  const media = Object.assign(new EventTarget(), clock);
  const [faults, replies] = [[], []];
  const foreview = new Foreview(media, request, {
    token: window.getToken,
    onreply: (reply) => replies.push(reply),
    onerror: (fault) => faults.push({ ...fault, at: performance.now() / 1000 }),
  });
  const head = setInterval(() => foreview.pose({ x: 0, y: -0.7071, z: 0, w: 0.7071 }), 30);
  Object.assign(window, { foreview, media, head, faults, replies, atFirst: foreview.at(41.2) });
}"""


def watch(page, service, **request):
    page.goto(f"{service.url}/healthz")
    page.evaluate(VIEWER, request)


def value(page, expression):
    """The first true value of the expression."""
    return page.wait_for_function(expression).json_value()


def block_sockets(page):
    page.route_web_socket("**/stream", lambda socket: socket.close())


def test_it_answers_by_media_time_and_with_null_when_nothing_is_fresh(page, memory_service):
    watch(page, memory_service, grid=[4, 1], yaw_offset=-45)
    assert page.evaluate("atFirst") is None
    window = value(page, "foreview.transport === 'websocket' && foreview.at(41.5)")
    assert (window["start"], window["end"]) == (41, 42)
    assert window["yaw"] == pytest.approx(45, abs=10)
    assert window["tiles"][2] > 0.9 > 0.2 > window["tiles"][0]
    assert page.evaluate("[foreview.at(40.9), foreview.at(47)]") == [None, None]

    page.evaluate("clearInterval(head)")
    page.wait_for_function("foreview.at(41.5) === null")
    # No pose has come since, so only the seek can cause this post.
    page.evaluate("media.currentTime = 100.5; media.dispatchEvent(new Event('seeking'))")
    assert value(page, "replies.find((r) => r.windows[0].start === 100)")["grid"] == [4, 1]
    assert page.evaluate("foreview.close(), [foreview.at(100.5), faults]") == [None, []]


def test_without_a_socket_it_posts_and_respects_retry_after(page, memory_service):
    block_sockets(page)
    watch(page, memory_service)
    page.wait_for_function("replies.length > 1")
    assert page.evaluate("foreview.transport") == "http"

    busy = {"status": 503, "headers": {"retry-after": "2"}, "body": "a proxy's page"}
    page.route("**/predict", lambda route: route.fulfill(**busy), times=1)
    fault = value(page, "faults.find((fault) => fault.message === 'HTTP 503')")
    reply = value(page, f"replies.find((reply) => reply.seq > {fault['at']})")
    assert reply["seq"] - fault["at"] >= 2


def test_a_socket_that_goes_silent_is_replaced(page, memory_service):
    sockets = []

    def first_is_silent(socket):
        sockets.append(socket)
        if len(sockets) > 1:
            socket.connect_to_server()

    page.route_web_socket("**/stream", first_is_silent)
    page.route("**/predict", lambda route: route.abort())
    watch(page, memory_service)
    page.wait_for_function("foreview.at(42)")
    assert len(sockets) >= 2


def test_a_refusal_names_its_field_and_the_client_recovers(page, memory_service):
    watch(page, memory_service, fov=[500, 90])
    assert value(page, "faults.find((fault) => fault.cause === 'invalid')")["field"] == "fov[0]"
    page.evaluate("foreview.request.fov = [100, 90]")
    page.wait_for_function("foreview.at(42)")


@pytest.mark.parametrize("transport", ["websocket", "http"])
def test_tokens_are_renewed_and_never_in_a_url(page, guarded, transport):
    tokens, urls, accepted = [], [], []

    def get_token():
        # The first is refused, and the second is short-lived.
        secret = guarded.secret if tokens else "x" * 64
        tokens.append(mint(secret, "zoë", "v", 4 if len(tokens) == 1 else 600))
        return tokens[-1]

    def note_socket(socket):
        urls.append(socket.url)
        socket.on("framereceived", lambda text: accepted.append(json.loads(text).get("token")))

    page.expose_function("getToken", get_token)
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", note_socket)
    if transport == "http":
        block_sockets(page)
    watch(page, guarded, video="v")

    first = value(page, "replies[0]")
    page.wait_for_function(
        f"foreview.reply?.seq > {first['seq'] + 4} && foreview.transport === '{transport}'"
    )
    assert len(tokens) == 3
    assert page.evaluate("foreview.session") == "zoë"
    assert not any("expired" in fault["message"] for fault in page.evaluate("faults"))
    assert ("accepted" in accepted) == (transport == "websocket")
    assert not any(token in url for token in tokens for url in urls)


def test_the_old_token_serves_while_the_backend_gives_no_new_one(page, guarded):
    # With this clock the token seems about to expire, so a renewal is soon due.
    page.add_init_script(
        f"""const tokens = ["{mint(guarded.secret, "a", None, 600)}"];
        const ahead = (JSON.parse(atob(tokens[0].split(".")[1])).exp - 1) * 1000;
        Date.now = () => ahead;
        window.getToken = async () => tokens.pop() ?? Promise.reject("backend down");"""
    )
    watch(page, guarded)
    fault = value(page, "faults.find((fault) => fault.cause === 'no_token')")
    assert fault["message"] == "no usable token: backend down"
    page.wait_for_function(f"foreview.reply?.seq > {fault['at']}")


MPD = """<MPD xmlns="urn:mpeg:dash:schema:mpd:2011"><Period>
  <AdaptationSet contentType="audio"><Representation bandwidth="64"/></AdaptationSet>
  <AdaptationSet>
    <EssentialProperty schemeIdUri="urn:mpeg:dash:srd:2014" value="1,0,0,0,0"/>
    <Representation bandwidth="5"/>
  </AdaptationSet>
  <AdaptationSet>
    <SupplementalProperty schemeIdUri="urn:mpeg:dash:srd:2014" value="1, 0, 0, 1, 1, 2, 1, 7"/>
    <Representation bandwidth="1000"/><Representation bandwidth="200"/>
  </AdaptationSet>
  <AdaptationSet>
    <EssentialProperty schemeIdUri="urn:mpeg:dash:srd:2014" value="1,1,0,1,1"/>
    <Representation bandwidth="300"/><Representation bandwidth="300"/>
  </AdaptationSet>
</Period></MPD>"""


def test_tiles_and_ladders_are_read_from_an_mpd(page, memory_service):
    page.goto(f"{memory_service.url}/healthz")
    read = "(mpd) => import('/foreview.js').then((c) => c.readTiles(mpd)).catch((e) => e.message)"
    assert page.evaluate(read, MPD) == {
        "srd": [[0, 0, 1, 1, 2, 1], [1, 0, 1, 1, 2, 1]],
        "ladder": [[200, 1000], [300]],
    }
    assert "no tiles" in page.evaluate(read, "not XML")
