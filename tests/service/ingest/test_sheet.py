import numpy as np

from service.ingest.sheet import contact_sheet

COLD, HOT = (0, 0, 4), (252, 255, 164)


def test_maps_of_any_size_and_scale_are_drawn_in_order_of_time():
    maps = {1_800_000_000: np.array([[0, 7]], np.uint32), 5: np.array([[1e-9, 0], [0, 0]])}
    sheet = contact_sheet({"audience": maps})
    assert [sheet.getpixel((x, 40)) for x in (20, 180, 220, 380)] == [HOT, COLD, COLD, HOT]


def test_a_long_channel_is_sampled_to_its_end_and_an_empty_one_is_only_a_title():
    maps = dict.fromkeys(range(5000), np.zeros((9, 16))) | {5000: np.ones((9, 16))}
    sheet = contact_sheet({"content": maps, "audience": {}})
    assert sheet.size == (1208, 1028)
    assert [sheet.getpixel((x, 920)) for x in (900, 1100)] == [COLD, HOT]
