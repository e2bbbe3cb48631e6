"""The helpers that arrange when work is done."""

import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.workers import in_bursts


def test_a_burst_is_produced_whole_and_the_next_one_only_when_it_is_needed():
    source = iter(range(8))
    assert next(in_bursts(source, 3)) == 0
    assert list(in_bursts(source, 3)) == [3, 4, 5, 6, 7]


@pytest.mark.parametrize("failure", [EvsegError, KeyboardInterrupt])
def test_what_a_burst_produced_before_a_failure_is_kept(failure):
    def failing():
        yield from range(5)
        raise failure

    received = []
    with pytest.raises(failure):
        received.extend(in_bursts(failing(), 3))
    assert received == [0, 1, 2, 3, 4]
