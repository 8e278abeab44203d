"""The reader of posts, against the JSON Schema that documents them."""

import gc
import json
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema_rs import Draft202012Validator

from service.api.parsing import parse_post, read_seq
from service.api.schema import EXAMPLE, Post, json_schemas
from service.errors import ApiError

DOCUMENTED = Draft202012Validator(
    {"$ref": "#/components/schemas/Post", "components": {"schemas": json_schemas()}}
)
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
    documented = DOCUMENTED.is_valid(EXAMPLE | change)
    try:
        parse_post(json.dumps(EXAMPLE | change).encode())
    except ApiError as error:
        # What the schema allows can only have broken a rule between fields.
        assert error.field and (documented or field in error.field)
    else:
        assert documented


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"rate": -Infinity', "rate: Expected a finite number"),
        ('"fov": [90, 1e999]', "fov[1]: Expected a finite number"),
        ('"rate": 17', "rate: Expected number less than or equal to 16"),
        ('"learn": "no"', "learn: Expected boolean, got string"),
        ('"axes": "z-up"', "axes: Expected one of unity, unreal, webxr"),
        ('"poses": [{"t": 0}]', "poses[0].x: Field required"),
    ],
)
def test_a_fault_is_worded_in_json_terms(text, message):
    body = json.dumps(EXAMPLE | {"seq": 4})[:-1].encode() + b", %b}" % text.encode()
    with pytest.raises(ApiError) as refused:
        parse_post(body)
    assert (str(refused.value), read_seq(body)) == (message, 4)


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
