from hypothesis import given
from hypothesis import strategies as st

from emo_ssl.names import listing, natural_key


@given(st.lists(st.integers(0, 10**6)))
def test_names_sort_as_their_numbers_do(numbers):
    assert sorted((f"s{n}" for n in numbers), key=natural_key) == [f"s{n}" for n in sorted(numbers)]


@given(st.sets(st.integers(1, 20), min_size=1))
def test_a_listing_of_numbers_expands_back_to_them(numbers):
    runs = [[int(end) for end in run.split("-")] for run in listing(sorted(numbers), 20).split(", ")]
    assert [n for run in runs for n in range(run[0], run[-1] + 1)] == sorted(numbers)
