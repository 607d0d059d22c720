import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest
import torch

from vog.perception.lanes import in_lanes


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("length", [0, 1, 7, 30])
def test_results_keep_their_order(length):
    assert list(in_lanes(lambda part: [-x for x in part], range(length), 3, True)) == [
        -x for x in range(length)
    ]


def test_lanes_run_at_once_and_give_the_threads_back():
    both = threading.Barrier(2, timeout=30)

    def work(part):
        if part[0]:
            both.wait()
        return [torch.get_num_threads()]

    assert list(in_lanes(work, range(5), 1, True)) == [2, 1, 1, 1, 1]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


def test_only_a_few_items_are_read_ahead_and_an_error_arrives():
    items = count()
    assert list(islice(in_lanes(list, items, 1, True), 5)) == [0, 1, 2, 3, 4]
    assert next(items) < 10
    with pytest.raises(ZeroDivisionError):
        list(in_lanes(lambda part: [1 / part[0]], [1, 2, 0, 3], 1, False))
