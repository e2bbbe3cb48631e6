"""Recordings whose recorder was killed, or that are damaged, give all that can be read."""

import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import dv_processing as dv
import numpy as np
import pytest
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1

from evseg_ros.errors import EvsegError
from evseg_ros.sensor.data import Frame
from evseg_ros.sensor.recordings import read_recording, recordings_in
from support.streams import SMALL, arrival_us, grey_frame
from support.wire import DRIVERS, IMAGE, store, write_bag

LIBCAER, ROS1 = DRIVERS["libcaer"], replace(DRIVERS["libcaer"], ros1=True)
STAMPS_US = [25_000 * number for number in range(1, 101)]
FRAMES = [grey_frame(stamp_us) for stamp_us in STAMPS_US]


def read(path):
    """Returns the frames' stamps, and all notices as one text."""
    notices = []
    items = read_recording(path, notify=notices.append)
    return [item.mid_exposure_us for item in items if isinstance(item, Frame)], " ".join(notices)


def write_mcap(path, frames=FRAMES, compression=CompressionType.ZSTD):
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=8_000, compression=compression)
        writer.start("ros2")
        schema = writer.register_schema(IMAGE, "ros2msg", b"")
        channel = writer.register_channel(
            LIBCAER.frames_topic, "cdr", schema, {"offered_qos_profiles": ""}
        )
        for frame in frames:
            stamp_ns = 1000 * arrival_us(frame)
            writer.add_message(channel, stamp_ns, LIBCAER.message(frame)[2], stamp_ns)
        writer.finish()
    return path


def write_ros1(path, frames=FRAMES, compression=None):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 8_000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        connection = writer.add_connection(ROS1.frames_topic, IMAGE, typestore=store(ros1=True))
        for frame in frames:
            writer.write(connection, 1000 * arrival_us(frame), ROS1.message(frame)[2])
    return path


def write_sqlite(path):
    (file,) = write_bag(path.with_suffix(""), LIBCAER, FRAMES, "SQLITE3").glob("*.db3")
    return file


def write_aedat4(path, compression):
    config = dv.io.MonoCameraWriter.FrameOnlyConfig(
        "a", SMALL, dv.CompressionType.__members__[compression]
    )
    writer, rng = dv.io.MonoCameraWriter(str(path), config), np.random.default_rng(0)
    for stamp_us in STAMPS_US:
        writer.writeFrame(dv.Frame(stamp_us, rng.integers(9, size=SMALL.shape, dtype=np.uint8)))
    del writer
    return path


WRITERS = {
    "zstd.mcap": write_mcap,
    "plain.mcap": lambda path: write_mcap(path, compression=CompressionType.NONE),
    "a.db3": write_sqlite,
    "plain.bag": write_ros1,
    "lz4.bag.active": lambda path: write_ros1(path, compression="LZ4"),
    "lz4.aedat4": lambda path: write_aedat4(path, "LZ4"),
    "zstd.aedat4": lambda path: write_aedat4(path, "ZSTD"),
    "plain.aedat4": lambda path: write_aedat4(path, "NONE"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_cut_short_gives_its_start_and_says_where_it_ends(tmp_path, name):
    path = WRITERS[name](tmp_path / name)
    assert read(path) == (STAMPS_US, "")
    data = path.read_bytes()
    path.write_bytes(data[:-1])
    assert read(path)[0][:98] == STAMPS_US[:98]
    path.write_bytes(data[: len(data) * 6 // 10])
    stamps_us, said = read(path)
    assert len(stamps_us) > 40
    assert stamps_us == STAMPS_US[: len(stamps_us)]
    seconds = float(re.search("ends at (.*) s", said)[1])
    assert seconds == pytest.approx((stamps_us[-1] - stamps_us[0]) / 1e6, abs=0.03)
    assert path.read_bytes() == data[: len(data) * 6 // 10]


@pytest.mark.parametrize("name", ["zstd.mcap", "lz4.bag.active", "lz4.aedat4", "zstd.aedat4"])
def test_a_damaged_stretch_is_passed_over(tmp_path, name):
    path = WRITERS[name](tmp_path / name)
    data = bytearray(path.read_bytes())
    start = [match.start() for match in re.finditer(rb"\x04\x22\x4d\x18|\x28\xb5\x2f\xfd", data)][5]
    data[start + 4 : start + 40] = b"\x7f" * 36
    path.write_bytes(data)
    stamps_us, said = read(path)
    assert 90 <= len(stamps_us) < 100
    assert stamps_us == sorted(set(stamps_us))
    assert "damaged" in said


def test_messages_that_are_still_in_a_databases_journal_are_read(tmp_path):
    path, copy = write_sqlite(tmp_path / "a.db3"), tmp_path / "killed"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 50").fetchall()
        database.execute("DELETE FROM messages WHERE id > 50")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        shutil.copytree(path.parent, copy, ignore=shutil.ignore_patterns("*.yaml"))
    before = {file: file.read_bytes() for file in copy.iterdir()}
    assert read(copy)[0] == STAMPS_US
    assert {file: file.read_bytes() for file in copy.iterdir()} == before


@pytest.mark.parametrize("suffix", [".mcap", ".bag"])
def test_a_folder_of_parts_is_one_recording_and_survives_a_bad_part(tmp_path, suffix):
    for part in range(4):
        date = f"_2026-05-01-12-00-0{part}" if suffix == ".bag" else ""
        write = write_ros1 if suffix == ".bag" else write_mcap
        last = write(tmp_path / f"run{date}_{part}{suffix}", FRAMES[25 * part :][:25])
    assert recordings_in(tmp_path) == [tmp_path]
    assert read(tmp_path) == (STAMPS_US, "")
    sorted(tmp_path.iterdir())[1].write_bytes(b"junk")
    last.write_bytes(last.read_bytes()[:-1])
    stamps_us, said = read(tmp_path)
    assert stamps_us == STAMPS_US[:25] + STAMPS_US[50:]
    assert f"_1{suffix}: damaged" in said


def test_numbered_takes_are_not_joined(tmp_path):
    takes = [write_ros1(tmp_path / f"pick_{number}.bag") for number in (1, 2, 10)]
    assert recordings_in(tmp_path) == takes
    with pytest.raises(EvsegError, match="name one of its recordings"):
        read(tmp_path)


def test_an_empty_metadata_file_is_named_with_its_fix(tmp_path):
    (tmp_path / "metadata.yaml").touch()
    with pytest.raises(EvsegError, match=r"metadata\.yaml is empty"):
        read(tmp_path)
    write_mcap(tmp_path / "a_0.mcap")
    stamps_us, said = read(tmp_path)
    assert stamps_us == STAMPS_US
    assert "ros2 bag reindex" in said


def test_python_callers_are_warned_of_what_was_left_out(tmp_path):
    path = write_mcap(tmp_path / "a.mcap")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.warns(UserWarning, match="cut short"):
        assert len(list(read_recording(path))) == 100
