from armlane.data.context import ALL_KEYS, encode_context, format_context, get_segment

LONG_VALUE = "\N{GRINNING FACE}" * 63


def get_whole_segment(context):
    return get_segment(encode_context(context), [ALL_KEYS])


def test_segment_of_the_largest_context_fits_an_index_key():
    segment = get_whole_segment({letter * 40: f"{LONG_VALUE}!" for letter in "abcdefgh"})
    assert len(segment.encode()) < 1000


def test_long_values_that_differ_only_at_the_end_have_different_segments():
    assert get_whole_segment({"c": f"{LONG_VALUE}a"}) != get_whole_segment({"c": f"{LONG_VALUE}b"})


def test_abbreviated_segment_is_its_own_segment_and_starts_with_whole_characters():
    segment = get_whole_segment({"c": LONG_VALUE})
    assert get_segment(segment, ["c"]) == segment
    assert format_context(segment).startswith(f"c={LONG_VALUE[:3]}~")
