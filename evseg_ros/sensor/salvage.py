"""Reads what is left of a bag's file without using its index, as after a recorder was killed.

Each reader yields messages in the order in which they were written. It skips a damaged stretch
where the format allows that, and otherwise stops there.
"""

import io
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from mcap import records
from mcap.stream_reader import StreamReader, breakup_chunk
from rosbags.rosbag1 import reader as ros1
from rosbags.typesys.msg import normalize_msgtype

_MAX_RECORD_BYTES = 1 << 30
_ROS1_SIGNATURE = b"#ROSBAG V2.0\n"
_SQLITE_JOURNALS = "-wal", "-journal"
# To get past a damaged page of a database, the reader skips rows. It doubles the distance after
# each failure, up to this many times.
_MAX_SKIP_DOUBLINGS = 24


class Message(NamedTuple):
    topic: str
    type_name: str
    received_ns: int
    raw: bytes


def salvage(path: Path) -> Iterator[Message]:
    # Damaged bytes make the parsers raise many kinds of error, and any of them marks the end.
    with suppress(Exception):
        yield from _READERS.get(path.suffix, _read_ros1)(path)


def has_journal(path: Path) -> bool:
    """Says whether a killed recorder left its last messages in a file beside this database."""
    return any(journal.stat().st_size for journal in _journals(path))


def _journals(path: Path) -> list[Path]:
    beside = (path.with_name(path.name + ending) for ending in _SQLITE_JOURNALS)
    return [journal for journal in beside if journal.is_file()]


def _read_mcap(path: Path) -> Iterator[Message]:
    type_names: dict[int, str] = {}
    channels: dict[int, records.Channel] = {}
    with path.open("rb") as file:
        reader = StreamReader(file, emit_chunks=True, record_size_limit=_MAX_RECORD_BYTES)
        for outer in reader.records:
            inner: list[Any] = [outer]
            if isinstance(outer, records.Chunk):
                with suppress(Exception):
                    inner = breakup_chunk(outer, validate_crc=True)
            for record in inner:
                if isinstance(record, records.Schema):
                    type_names[record.id] = record.name
                elif isinstance(record, records.Channel):
                    channels[record.id] = record
                elif isinstance(record, records.Message) and record.channel_id in channels:
                    channel = channels[record.channel_id]
                    kind = type_names.get(channel.schema_id, "")
                    yield Message(channel.topic, kind, record.log_time, record.data)


def _read_sqlite(path: Path) -> Iterator[Message]:
    with tempfile.TemporaryDirectory() as scratch:
        address = f"{path.resolve().as_uri()}?immutable=1"
        if has_journal(path):
            # SQLite merges the journal into the database, so it must work on a copy of the user's
            # files.
            for file in (path, *_journals(path)):
                shutil.copyfile(file, Path(scratch, file.name))
            address = Path(scratch, path.name).as_uri()
        with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            # Without this, SQLite refuses a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            yield from _rows(database)


def _rows(database: sqlite3.Connection) -> Iterator[Message]:
    topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
    query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1"
    last_id = failures = 0
    while failures < _MAX_SKIP_DOUBLINGS:
        try:
            row = database.execute(query, (last_id + 2**failures - 1,)).fetchone()
        except sqlite3.DatabaseError:
            failures += 1
            continue
        if row is None:
            return
        if row[0] <= last_id:
            # A damaged page can lead back to an earlier row.
            failures += 1
            continue
        (last_id, topic_id, received_ns, raw), failures = row, 0
        if topic_id in topics and isinstance(raw, bytes):
            topic, type_name = topics[topic_id]
            yield Message(topic, type_name, received_ns, raw)


def _read_ros1(path: Path) -> Iterator[Message]:
    with path.open("rb") as file:
        if file.read(len(_ROS1_SIGNATURE)) == _ROS1_SIGNATURE:
            yield from _ros1_records(file, {})


def _ros1_records(file: BinaryIO, connections: dict[int, tuple[str, str]]) -> Iterator[Message]:
    """Yields the messages among these records, and among the records in each chunk.

    A chunk that was never closed has a length of zero, so its records follow it in the file.
    """
    while True:
        header = ros1.Header.read(file)
        kind = header.get_uint8("op")
        if kind == ros1.RecordType.CONNECTION:
            type_name = normalize_msgtype(ros1.Header.read(file).get_string("type"))
            topic = ros1.normalize(header.get_string("topic"))
            connections[header.get_uint32("conn")] = topic, type_name
            continue
        length = ros1.read_uint32(file)
        data = file.read(min(length, _MAX_RECORD_BYTES))
        if kind == ros1.RecordType.CHUNK:
            with suppress(Exception):
                chunk = ros1.decompressors[header.get_string("compression")](data)
                yield from _ros1_records(io.BytesIO(chunk), connections)
        elif kind == ros1.RecordType.MSGDATA and len(data) == length:
            topic, type_name = connections[header.get_uint32("conn")]
            yield Message(topic, type_name, header.get_time("time"), data)


_READERS: dict[str, Callable[[Path], Iterator[Message]]] = {
    ".mcap": _read_mcap,
    ".db3": _read_sqlite,
}
