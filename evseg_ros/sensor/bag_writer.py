"""Writes ROS 2 bags in the MCAP format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from rosbags import rosbag2
from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)

from evseg_ros.files import whole_folder
from evseg_ros.sensor.definitions import typestore
from evseg_ros.sensor.drivers import STATIC_TF_TOPIC

# This is the newest bag version whose metadata stores QoS in the form that Humble reads.
_BAG_VERSION: Final = 8
_NEVER = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    QosLiveliness.AUTOMATIC,
    _NEVER,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    """An open bag that takes serialised messages, and adds each topic when it is first used."""

    def __init__(self, writer: rosbag2.Writer) -> None:
        self.folder = Path(writer.path)
        self._writer = writer
        self._connections: dict[str, Connection] = {}

    def write(self, topic: str, type_name: str, received_ns: int, raw: bytes) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic,
                type_name,
                typestore=typestore(ros1=False),
                offered_qos_profiles=[_LATCHED] * (topic == STATIC_TF_TOPIC),
            )
        self._writer.write(self._connections[topic], max(received_ns, 0), raw)


@contextmanager
def new_bag(folder: Path) -> Iterator[BagWriter]:
    """Yields a writer for a new bag. The folder appears only once the bag is complete."""
    with whole_folder(folder) as partial:
        writer = rosbag2.Writer(
            partial, version=_BAG_VERSION, storage_plugin=rosbag2.StoragePlugin.MCAP
        )
        writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        with writer:
            yield BagWriter(writer)
