"""The schema that reads posts, against the twin that documents it and words its faults."""

import gc
import json
import random

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from service.api.schema import EXAMPLE, Post, PostTwin, parse_post
from service.errors import ApiError

EDGES = [
    0,
    1,
    -1,
    0.5,
    16,
    16.0,
    17,
    170,
    361,
    1e12,
    2e12,
    True,
    None,
    "",
    "share",
    "0,0,0,1,1,2,2",
]
VALUES = st.recursive(st.sampled_from(EDGES), lambda inner: st.lists(inner, max_size=6))


@settings(max_examples=1500)
@given(st.sampled_from([*Post.__struct_fields__, *"txw", "colour"]), VALUES)
def test_a_post_is_read_as_it_is_documented_or_its_field_is_named(field, value):
    change = {"poses": [EXAMPLE["poses"][0] | {field: value}]} if field in "txw" else {field: value}
    body = json.dumps(EXAMPLE | change).encode()
    try:
        documented = PostTwin.model_validate_json(body).model_dump()
    except ValidationError:
        documented = None
    try:
        assert msgspec.to_builtins(parse_post(body)) == documented
    except ApiError as refusal:
        # What the twin allows can only have broken a rule between fields, which are worded by hand.
        assert refusal.field and (documented or field in refusal.field)


def test_damaged_text_is_read_or_refused_and_nothing_else():
    fields = {"srd": ["0,0,0,1,1,2,2"], "kind": "share", "ladder": [[1, 2]], "budget": 9, "seq": 1}
    body, rng = json.dumps(EXAMPLE | fields).encode(), random.Random(0)
    scraps = [b"\xff", b"\\ud800", b"\0", b"9" * 400, b"9" * 5000, b"e999", b"[" * 3000, b'"', b""]
    messages = []
    for _ in range(3000):
        at = rng.randrange(len(body))
        try:
            parse_post(body[:at] + rng.choice(scraps) + body[at + rng.randrange(3) :])
        except ApiError as refusal:
            messages.append(json.loads(refusal.body())["error"]["message"])
    assert len(messages) > 2000 and max(map(len, messages)) < 300


def test_the_garbage_collector_can_walk_the_schema():
    """Some unions make msgspec crash the process here."""
    decoder = msgspec.json.Decoder(Post)
    gc.collect()
    assert decoder.decode(json.dumps(EXAMPLE)).video == "rhinos"
