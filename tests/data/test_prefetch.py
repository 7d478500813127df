from threading import Event

import pytest

from emo_ssl.data.prefetch import BYTES_AHEAD, THREADS, map_ahead


def test_results_keep_their_order_when_a_later_item_finishes_first():
    second_is_done = Event()

    def square(number):
        if number == 0:
            assert second_is_done.wait(10)
        second_is_done.set()
        return number**2

    assert list(map_ahead(square, range(20))) == [number**2 for number in range(20)]


@pytest.mark.parametrize(("size", "taken"), [(1, THREADS + 1), (BYTES_AHEAD // 2, 3), (BYTES_AHEAD + 1, 1)])
def test_fewer_items_are_taken_ahead_the_larger_they_are(size, taken):
    items = iter(range(20))
    next(map_ahead(str, items, lambda _: size))
    assert next(items) == taken
