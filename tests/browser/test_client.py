"""The JavaScript client, in a browser, against a real service."""

import json
import subprocess
from pathlib import Path

import pytest

from service.api.auth import mint

# A viewer who faces 90° to the right, at 41.2 s of a paused video.
VIEWER = """async ([request, options]) => {
  const { Foreview } = await import("/foreview.js");
  const clock = { currentTime: 41.2, playbackRate: 1, paused: true };
  const media = Object.assign(new EventTarget(), clock);
  const [faults, replies] = [[], []];
  const foreview = new Foreview(media, request, {
    ...eval(`(${options})`),
    token: window.getToken,
    onreply: (reply) => replies.push(reply),
    onerror: (fault) => faults.push({ ...fault, at: performance.now() / 1000 }),
  });
  const head = setInterval(() => foreview.pose({ x: 0, y: -0.7071, z: 0, w: 0.7071 }), 30);
  Object.assign(window, { foreview, media, head, faults, replies, atFirst: foreview.at(41.2) });
}"""


def watch(page, service, options="{}", **request):
    page.goto(f"{service.url}/healthz")
    page.evaluate(VIEWER, [request, options])


def value(page, expression):
    """The first true value of the expression."""
    return page.wait_for_function(expression).json_value()


def note_posts(page):
    """The posts that the page goes on to make, either way."""
    posts = []

    def note(text):
        posts.append(json.loads(text))

    page.on("websocket", lambda socket: socket.on("framesent", note))
    page.on("request", lambda request: request.url.endswith("/predict") and note(request.post_data))
    return posts


def next_post(page, posts, script):
    """The first post that is made after the script has run."""
    since = page.evaluate(f"{script}; performance.now() / 1000")
    page.wait_for_function(f"foreview.reply?.seq > {since} + 0.001")
    return next(post for post in posts if post["seq"] > since + 0.001)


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
        return tokens[-1] + "\n"  # as a backend that runs `foreview token` would give it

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


def test_a_login_page_for_a_token_and_text_for_a_number_are_named(page, guarded):
    page.add_init_script("window.getToken = () => '<html>Log in</html>'")
    watch(page, guarded)
    assert "not a whole JWT" in value(page, "faults[0]")["message"]
    with pytest.raises(Exception, match="numbers of seconds"):
        watch(page, guarded, "{ segmentS: '1' }")


def test_a_lost_pose_is_skipped_and_only_a_long_loss_is_reported(page, memory_service):
    watch(page, memory_service)
    page.evaluate(
        """window.lose = () => {
          for (const w of [0, NaN, Infinity]) foreview.pose({ x: 0, y: 0, z: 0, w });
          foreview.pose(null);
        }; setInterval(lose, 20)"""
    )
    page.wait_for_function("replies.length > 3")
    assert page.evaluate("faults") == []
    page.evaluate("clearInterval(head)")
    fault = value(page, "faults[0]")
    page.wait_for_function(f"performance.now() / 1000 > {fault['at']} + 1.2")
    assert page.evaluate("faults.map((fault) => fault.cause)") == ["quaternion"]


def test_it_asks_for_each_segment_once_and_before_it_is_chosen(page, memory_service):
    posts = note_posts(page)
    plan = {"grid": [4, 1], "ladder": [0, 8], "target": 0.7, "tiles": False}
    page.add_init_script("window.next = 44")
    watch(page, memory_service, "{ segmentS: 2, bufferS: 1, next: () => window.next }", **plan)
    # Nothing is near, so only poses go.
    page.wait_for_function("replies.length")
    assert posts[0]["windows"] == [] and "ladder" not in posts[0]

    for start in (44, 46):
        page.evaluate(f"window.next = {start}; media.currentTime = {start} - 1.05")
        assert value(page, f"foreview.at({start + 1})")["quality"] == [0, 0, 1, 1]
        assert posts[-1]["windows"] == [[start, start + 2]]
    # Standing at the same segment, it posts again only to keep the answer fresh, with every pose.
    before = posts[-1]["seq"]
    later = next_post(page, posts, "")
    assert later["seq"] - before > 2 and later["poses"][-1]["t"] - later["poses"][0]["t"] > 1.3

    sought = next_post(
        page, posts, "media.currentTime = 9.5; next = 8; media.dispatchEvent(new Event('seeking'))"
    )
    assert sought["windows"] == [[8, 10], [10, 12]]
    assert page.evaluate("faults") == []


def test_its_budget_follows_throughput_and_its_costs_the_segments_sizes(page, memory_service):
    posts = note_posts(page)
    options = "{ throughputPart: 0.5, sizes: (start) => (start === 42 ? [[1, 2]] : undefined) }"
    watch(page, memory_service, options, grid=[1, 1], ladder=[1e6, 3e6], target=None)
    assert value(page, "foreview.at(42)")["bitrate"] == 8 and posts[0]["budget"] == 0

    # Two downloads overlap and a third follows a gap, so the link was busy for one second.
    downloads = """for (const [start, end] of [[-2000, -1500], [-1800, -1300], [-300, 0]]) {
      window.t ??= performance.now();
      foreview.downloaded(300000, t + start, t + end);
    }"""
    assert next_post(page, posts, downloads)["budget"] == 3.6e6
    assert page.evaluate("[41, 42].map((time) => foreview.at(time).bitrate)") == [3e6, 16]
    assert next_post(page, posts, "foreview.request.budget = 2e6")["budget"] == 2e6


def test_posts_use_the_shared_clock_and_an_ad_teaches_nothing(page, memory_service):
    posts = note_posts(page)
    page.add_init_script("window.shared = 11.2")
    watch(page, memory_service, "{ clock: () => window.shared }", video="v")
    assert value(page, "foreview.at(41.5)")["start"] == 41
    assert (posts[0]["position"], posts[0]["windows"][0]) == (11.2, [11, 12])
    assert posts[0]["video"] == "v" and "learn" not in posts[0]

    in_ad = next_post(page, posts, "shared = null")
    assert "video" not in in_ad and in_ad["learn"] is False
    page.evaluate("shared = 20; replies.length = 0")
    page.wait_for_function("replies.length > 3")
    assert (posts[-1]["position"], posts[-1]["video"]) == (20, "v") and "learn" not in posts[-1]


def test_a_copy_of_the_served_file_works_alone(page, memory_service):
    page.goto(f"{memory_service.url}/healthz")
    script = """async (text) => {
      const copy = URL.createObjectURL(new Blob([text], { type: "text/javascript" }));
      const { Foreview, segments } = await import(copy);
      const options = { url: location.origin, windows: segments(2, 3) };
      window.foreview = new Foreview(document.createElement("video"), {}, options);
      setInterval(() => foreview.pose({ x: 0, y: 0, z: 0, w: 1 }), 30);
    }"""
    page.evaluate(script, memory_service.http.get("/foreview.js").text)
    assert value(page, "foreview.at(5)")["start"] == 4


PLAYER = """
import { Foreview, readTiles, representation, segments, steer } from "foreview";

export const start = (video: HTMLVideoElement, mpd: string) =>
  new Foreview(video, { ...readTiles(mpd), target: 0.95 }, { segmentS: 1 });
// @ts-expect-error: the types must have come with the package.
segments("1", 2);
console.log(segments(2, 1)(5).join(), typeof representation, typeof steer);
"""


def test_the_checkout_installs_as_an_npm_package_with_its_types(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    root = Path(__file__).parents[2]
    (tmp_path / "player.mts").write_text(PLAYER)
    run("npm", "install", "--prefix", ".", "--install-links", "--no-audit", root)
    run(root / "node_modules/.bin/tsc", "--strict", "--module", "nodenext", "player.mts")
    assert run("node", "player.mjs") == "4,6 function function\n"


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
