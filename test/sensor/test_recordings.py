import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from evseg_ros.errors import EvsegError
from evseg_ros.offline.simulation.sensor.driver_bags import DriverBag
from evseg_ros.sensor.aedat4 import write_aedat4
from evseg_ros.sensor.bag_writer import new_bag
from evseg_ros.sensor.clock import ClockOffset
from evseg_ros.sensor.data import EventBatch, Frame, Size, join_events
from evseg_ros.sensor.drivers import live_frame_topics
from evseg_ros.sensor.poses import Transform
from evseg_ros.sensor.recordings import read_recording
from evseg_ros.sensor.rig import Rig
from evseg_ros.settings import InputSettings, Settings
from evseg_ros.windows.synchronizer import Synchronizer
from support.streams import SMALL, deliver, grey_frame, random_events
from support.wire import DRIVERS, write_bag

# For each recording, these are the values that other decoders give: the number of events, the
# number of ON events, the sum of x, the sum of y, the first event's time and the number of frames.
REAL = {
    "davis346_aedat4/newtons_cradle.aedat4": (
        319_512,
        166_736,
        52_911_189,
        50_906_193,
        1643243628737093,
        13,
    ),
    "davis346_aedat4/robot_workbench.aedat4": (
        117_667,
        72_363,
        17_676_033,
        10_498_046,
        1633953690975950,
        3,
    ),
    "davis346_aedat4/street_traffic.aedat4": (
        78_830,
        41_257,
        14_861_513,
        15_061_593,
        1589163147368868,
        59,
    ),
    "driver_bags/davis346_libcaer_cmp": (
        571_266,
        211_043,
        118_469_679,
        78_763_572,
        1744227144732712,
        0,
    ),
    "driver_bags/libcaer_rollover": (
        334_331,
        181_908,
        111_651_612,
        82_801_007,
        1702309120762236,
        0,
    ),
    "driver_bags/evt3": (None, 41_439, 42_078_718, 31_656_267, None, 0),
}


def short_stream(end_us=100_000, size=SMALL):
    events = random_events(np.random.default_rng(0), end_us // 500, 0, end_us, size)
    return deliver(
        events, [grey_frame(t, size=size) for t in range(25_000, end_us, 25_000)], size=size
    )


def count_frames(path, **settings):
    return sum(isinstance(item, Frame) for item in read_recording(path, InputSettings(**settings)))


@pytest.mark.parametrize("name", REAL)
def test_real_recordings_give_the_known_values(shared_data, name):
    items = list(Rig().sift(read_recording(shared_data / "recordings" / name)))
    batches = [item.events for item in items if isinstance(item, EventBatch)]
    events = join_events(batches)
    sums = [int(events[field].sum(dtype=np.int64)) for field in ("on", "x", "y")]
    found = len(events), *sums, events["t_us"][0], len(items) - len(batches)
    assert all(known in (None, value) for known, value in zip(REAL[name], found, strict=True))

    synchronizer = Synchronizer()
    windows = list(synchronizer.cut(items))
    assert synchronizer.counters.events_dropped == 0
    assert len(windows) - np.ptp(events["t_us"]) // 25_000 in (1, 2, 3)


def test_colour_frames_keep_their_channels_in_aedat4(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(*SMALL.shape, 3), dtype=np.uint8)
    write_aedat4(tmp_path / "a.aedat4", SMALL, [Frame.from_pixels(pixels, 30_000, 4_000)])
    (frame,) = read_recording(tmp_path / "a.aedat4")
    assert (frame.image >> 8 == pixels).all()
    assert (frame.mid_exposure_us, frame.exposure_us) == (30_000, 4_000)


def test_a_named_frames_topic_is_taken_and_a_wrong_name_is_refused(tmp_path):
    bag = write_bag(tmp_path / "bag", DRIVERS["dv"], short_stream(), extra_image_topic="/rgb")
    with pytest.raises(EvsegError, match=r"/typo is not such a topic: .* /frame, /rgb, none"):
        count_frames(bag, frames_topic="/typo")
    assert count_frames(bag) == count_frames(bag, frames_topic="/rgb") == 3
    assert count_frames(bag, frames_topic="none") == 0


@pytest.mark.parametrize(
    ("events", "frames", "is_own"),
    [
        ("/dvs/events", "/dvs/image_raw", True),
        ("/events", "/camera/image", True),
        ("/left/events", "/left/frame", True),
        ("/dvs/events", "/dvs_rendering", False),
        ("/events", "/image_raw", False),
        ("/davis_left/events", "/davis_right/image_raw", False),
    ],
)
def test_only_the_events_own_camera_gives_frames(tmp_path, events, frames, is_own):
    driver = replace(DRIVERS["dvs"], events_topic=events, frames_topic=frames)
    bag, notices = write_bag(tmp_path / "bag", driver, short_stream()), []
    found = sum(isinstance(item, Frame) for item in read_recording(bag, notify=notices.append))
    assert found == 3 * is_own
    assert [notice.split(",")[0] for notice in notices] == [f"passed over {frames}"] * (not is_own)
    assert (frames in live_frame_topics(Settings(events_topic=events))) == is_own


@pytest.mark.parametrize(
    ("namespaces", "asked", "read"),
    [
        (["", "/arm2"], "", ""),
        (["", "/arm2"], "arm2/tf", "/arm2"),
        (["/arm2"], "", "/arm2"),
        (["/arm1", "/arm2"], "", None),
        ([""], "/arm2/tf", None),
    ],
)
def test_only_one_robots_tf_is_read(tmp_path, namespaces, asked, read):
    with new_bag(tmp_path / "bag") as writer:
        bag = DriverBag(writer, "libcaer")
        bag.write(grey_frame(10_000))
        for namespace, stamp_ns in product(namespaces, (None, 0)):
            link = Transform("base_link", f"{namespace}/tool0", (0, 0, 0), (0, 0, 0, 1), stamp_ns)
            bag.write_transform(link, namespace)
    items = read_recording(tmp_path / "bag", InputSettings(tf_topic=asked))
    if read is None:
        with pytest.raises(EvsegError, match="set tf_topic to one of"):
            list(items)
    else:
        links = [item for item in items if isinstance(item, Transform)]
        assert [link.child for link in links] == [f"{read}/tool0"] * 2
        assert sum(link.stamp_ns is None for link in links) == 1


def test_our_own_images_are_not_taken_for_frames(tmp_path):
    bag = write_bag(
        tmp_path / "bag", DRIVERS["dv"], short_stream(), extra_image_topic="/evseg/overlay"
    )
    assert count_frames(bag) == 3


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bag_opens_without_its_metadata(tmp_path, storage):
    bag = write_bag(tmp_path / "bag", DRIVERS["libcaer"], short_stream(), storage)
    (bag / "metadata.yaml").unlink()
    assert count_frames(bag) == count_frames(next(bag.iterdir())) == 3


def test_memory_does_not_grow_with_length(tmp_path):
    def peak_bytes(end_us):
        items = short_stream(end_us, Size(160, 120))
        bag = write_bag(tmp_path / str(end_us), DRIVERS["libcaer"], items)
        tracemalloc.start()
        assert sum(1 for _ in Synchronizer().cut(read_recording(bag))) == end_us // 25_000
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(20_000_000) < 1.5 * peak_bytes(2_000_000)


def test_the_clock_offset_ignores_delay_and_follows_drift():
    rng, offset = np.random.default_rng(0), ClockOffset()
    for sensor_us in range(0, 600_000_000, 25_000):
        true_ns = 10**18 + round(sensor_us * 1000 * (1 + 50e-6))
        offset.observe(sensor_us, true_ns + int(rng.exponential(5e6)))
    assert abs(offset.stamp_ns(sensor_us) - true_ns) < 500_000
