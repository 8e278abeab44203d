"""`readTiles` on the forms that packagers write, and the plans that its fields then get."""

import numpy as np
import pytest

from tests.heads import second

SRD = "urn:mpeg:dash:srd:2014"
OMAF = "urn:mpeg:mpegI:omaf:2017"
PACKING = "urn:mpeg:mpegB:cicp:VideoFramePackingType"
RATES = [200_000, 600_000, 1_800_000]
AVC, HEVC = "avc1.640028", "hvc1.1.6.L120.90"


def prop(scheme, value="", name="SupplementalProperty", more="", inside=""):
    return f'<{name} schemeIdUri="{scheme}" value="{value}" {more}>{inside}</{name}>'


def adaptation(*descriptors, rates=RATES, codecs=AVC, more='mimeType="video/mp4"', inside=""):
    qualities = "".join(
        f'<Representation id="{codecs[:4]}-{rate}" bandwidth="{rate}">{inside}</Representation>'
        for rate in rates
    )
    inner = "".join(descriptors) + qualities
    return f'<AdaptationSet codecs="{codecs}" {more}>{inner}</AdaptationSet>'


def rectangles(columns=4, rows=2, side=640):
    return [
        [x * side, y * side, side, side, columns * side, rows * side]
        for y in range(rows)
        for x in range(columns)
    ]


def srd(rectangle, source=0):
    return prop(SRD, ",".join(map(str, [source, *rectangle])))


def grid(*descriptors, shape=(4, 2), source=0, **options):
    return "".join(adaptation(srd(r, source), *descriptors, **options) for r in rectangles(*shape))


def mpd(*periods):
    inner = "".join(f'<Period id="p{i}">{period}</Period>' for i, period in enumerate(periods))
    return f'<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" xmlns:omaf="{OMAF}">{inner}</MPD>'


def coverage(yaw, across, down=180):
    angles = {"centre_azimuth": -yaw, "azimuth_range": across, "elevation_range": down}
    region = " ".join(f'{name}="{round(value * 2**16)}"' for name, value in angles.items())
    return prop(f"{OMAF}:cc", inside=f"<omaf:cc><omaf:coverageInfo {region}/></omaf:cc>")


def projection(kind):
    return prop(f"{OMAF}:pf", name="EssentialProperty", more=f'omaf:projection_type="{kind}"')


def gpac(base_value, more=""):
    base = adaptation(prop(SRD, base_value, "EssentialProperty"), rates=[7000], more=more)
    return base + "".join(adaptation(srd(r[:4], source=1)) for r in rectangles())


def fields(shape=(4, 2), **more):
    return {"srd": rectangles(*shape), "ladder": [RATES] * (shape[0] * shape[1]), **more}


AD = adaptation(rates=[3_000_000])
WHOLE = [0, 0, 2560, 1280, 2560, 1280]
SOUND = adaptation(srd(WHOLE), rates=[64_000], more='mimeType="audio/mp4"')
TRICK = prop("http://dashif.org/guidelines/trickmode", "1", "EssentialProperty")
CUBE = mpd(grid(projection(1), shape=(3, 2)))
STACKED = mpd(grid(prop(PACKING, 4, "FramePacking"), shape=(4, 4)))
OVER_BASE = mpd(adaptation(srd(WHOLE), rates=[500_000, 5_000_000]) + grid())
TWO_CODECS = mpd(grid(codecs="none.1", rates=[9]) + grid() + grid(codecs=HEVC, rates=[5, 6]))
TWO_SOURCES = mpd(adaptation(srd([0, 0, 1, 1, 1, 1], 7)) + grid() + grid(shape=(2, 1), source=3))
TWO_TILINGS = mpd(
    "".join(adaptation(srd([*r, 1])) for r in rectangles(2, 1, 1280))
    + "".join(adaptation(srd([*r, 2])) for r in rectangles())
)
TWO_PERIODS = mpd(grid(), grid(shape=(2, 1)))
HALF = "".join(adaptation(srd(r), coverage(r[0] / 640 * 90 - 45, 90)) for r in rectangles(2, 1))

READ = {
    "GPAC": (mpd(gpac("1,0,0,0,0,2560,1280")), {}, fields()),
    "older GPAC": (mpd(gpac("1,0,0,0,0", 'width="2560" height="1280"')), {}, fields()),
    "ads": (mpd(AD, grid(), adaptation(srd(WHOLE)), grid()), {}, fields()),
    "a period by id": (TWO_PERIODS, {"period": "p1"}, fields((2, 1))),
    "a period by place": (TWO_PERIODS, {"period": 0}, fields()),
    "sound and trick modes": (mpd(SOUND + grid() + grid(TRICK, rates=[9])), {}, fields()),
    "a mark and a declaration": ('\ufeff\n<?xml version="1.0"?>' + mpd(grid()), {}, fields()),
    "the first codec that plays": (TWO_CODECS, {}, fields()),
    "a codec by name": (TWO_CODECS, {"codec": "hvc1"}, fields(ladder=[[5, 6]] * 8)),
    "the first tiled source": (TWO_SOURCES, {}, fields()),
    "a source by id": (TWO_SOURCES, {"source": 3}, fields((2, 1))),
    "a spatial set": (TWO_TILINGS, {"spatialSet": 2}, fields()),
    "a set for each quality": (mpd(grid(rates=RATES[2:]) + grid(rates=RATES[:2])), {}, fields()),
    "SRD on representations": (
        mpd("".join(adaptation(inside=srd(r)) for r in rectangles())),
        {},
        fields(),
    ),
    "a base layer": (
        OVER_BASE,
        {},
        {"srd": [WHOLE, *rectangles()], "ladder": [[500_000], *[[0, *RATES]] * 8]},
    ),
    "one picture": (mpd(adaptation(srd(WHOLE))), {}, {"srd": [WHOLE], "ladder": [RATES]}),
    "top-bottom": (STACKED, {}, fields((4, 4), stereo="top-bottom")),
    "side-by-side": (
        mpd(grid(prop(PACKING, 3, "EssentialProperty"), shape=(8, 2))),
        {},
        fields((8, 2), stereo="side-by-side"),
    ),
    "a cubemap": (CUBE, {}, fields((3, 2), projection="cubemap")),
    "a cubemap, said once": (
        mpd(projection(1) + grid(shape=(3, 2))),
        {},
        fields((3, 2), projection="cubemap"),
    ),
    "equi-angular": (CUBE, {"projection": "equiangular"}, fields((3, 2), projection="equiangular")),
    "180° by each tile": (mpd(HALF), {}, fields((2, 1), projection="equirectangular-180")),
    "180° in stereo": (
        mpd(grid(coverage(0, 180), prop(PACKING, 3, "FramePacking"))),
        {},
        fields(projection="equirectangular-180", stereo="side-by-side"),
    ),
    "360° by coverage": (mpd(grid(projection(0), coverage(0, 360))), {}, fields()),
}

REFUSED = [
    ("<MPD><Period>", "well-formed"),
    (mpd(AD), "no tiles with SRD"),
    (
        mpd(adaptation(coverage(90, 180)) + adaptation(coverage(-90, 180))),
        "OMAF's content coverage",
    ),
    (mpd(grid(coverage(0, 240))), "neither a 360° nor a 180°"),
    (mpd(grid(prop(f"{OMAF}:rwpk"))), "region-wise packing"),
    (mpd(grid(prop("urn:mpeg:dash:stereoid:2011", "l0", "Role"))), "a stream for each eye"),
    (mpd(adaptation(prop("urn:mpeg:dash:srd:dynamic:2016", "1,track"))), "SRD that moves"),
    (mpd(adaptation(inside=f"<SubRepresentation>{srd(WHOLE)}</SubRepresentation>")), "SubRepr"),
    (mpd(grid(prop("urn:example:warp", name="EssentialProperty"))), "urn:example:warp"),
    (mpd(grid(projection(2))), "pf is 2"),
    (mpd(grid(prop(PACKING, 5, "FramePacking"))), "PackingType is 5"),
    (mpd(grid(shape=(4, 4))), "1:1"),
    (mpd(grid(shape=(3, 2, 1), more='width="512" height="512"')), "1.5:1"),
    (mpd(gpac("1,0,0,0,0")), "frame size"),
    (mpd(adaptation(srd([3, 0, 2, 1, 4, 2]))), "outside"),
    (mpd(adaptation(prop(SRD, "0,0,0,1,1,4"))), "0,0,0,1,1,4"),
    (mpd(grid(rates=[""])), "no bandwidth"),
    (TWO_TILINGS, "spatialSet"),
    (TWO_PERIODS, "periods are tiled differently"),
]


@pytest.fixture(scope="module")
def client(browser, memory_service):
    page = browser.new_page()
    page.goto(f"{memory_service.url}/healthz")
    page.evaluate("import('/foreview.js').then((client) => void Object.assign(window, client))")
    yield page
    page.close()


def read(client, text, choices=None):
    """What a post gets from it, or the error's message."""
    script = """([text, choices]) => {
      try {
        return JSON.parse(JSON.stringify({ ...readTiles(text, choices) }));
      } catch (error) {
        return error.message;
      }
    }"""
    return client.evaluate(script, [text, choices or {}])


@pytest.mark.parametrize("form", READ)
def test_it_reads_fields_that_the_service_plans(client, memory_service, fresh, form):
    text, choices, expected = READ[form]
    assert read(client, text, choices) == expected
    assert memory_service.predict(fresh(), second(0), **expected, target=0.9)["windows"][0][
        "bitrate"
    ]


@pytest.mark.parametrize(("text", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_it_refuses_by_name_what_it_cannot_plan(client, text, words):
    assert words in read(client, text)


def test_plans_suit_the_layout(client, memory_service, fresh):
    def plan(text, yaw, **limit):
        reply = memory_service.predict(fresh(), second(0, yaw), **read(client, text), **limit)
        return reply["windows"][0]["quality"]

    assert plan(CUBE, 0, target=0.7) == [0, 2, 0, 0, 0, 0]
    assert plan(CUBE, 180, target=0.7) == [0, 0, 0, 0, 2, 0]
    assert plan(OVER_BASE, 0, target=0.97) == [0, 0, 3, 3, 0, 0, 3, 3, 0]
    left, right = np.reshape(plan(STACKED, 90, budget=16e6), (2, 8)).tolist()
    assert left == right == [0, 0, 2, 2] * 2


def test_a_place_on_a_ladder_leads_back_to_its_representation(client):
    script = """(text) => {
      const tiles = { ...readTiles(text) };
      return [[0, 0], [1, 0], [1, 2]].map((at) => representation(tiles, ...at)?.id ?? null);
    }"""
    assert client.evaluate(script, OVER_BASE) == ["avc1-500000", None, "avc1-600000"]


def test_a_spatial_set_that_is_not_there_does_not_leave_the_base_layer_alone(client):
    assert "no tiles with SRD" in read(client, OVER_BASE, {"spatialSet": 7})


@pytest.mark.parametrize("switchable", [False, True])
def test_steer_refuses_qualities_that_dash_js_could_not_reach(client, switchable):
    marks = [prop("urn:mpeg:dash:adaptation-set-switching:2016", "1,2")] * switchable
    text = mpd(grid(*marks, rates=[1000]) + grid(*marks, rates=[9000]))
    script = """(text) => {
      const player = { getSettings() { throw new Error("it began to set the player up"); } };
      try {
        steer(player, { request: readTiles(text) }, 0);
      } catch (error) {
        return error.message;
      }
    }"""
    assert ("began to set" if switchable else "cannot switch") in client.evaluate(script, text)
