"""Finds the damage in an aedat4 file, and copies the rest into a file that dv-processing can read.

dv-processing refuses a file whose index is cut off. On a damaged LZ4 packet it hangs, and even
Ctrl-C does not stop it.
"""

import struct
from collections.abc import Callable
from pathlib import Path

import lz4.frame
import zstandard

from evseg_ros.errors import EvsegError

_SIGNATURE = b"#!AER-DAT4.0\r\n"
_HEADER_AT = len(_SIGNATURE) + 4
_MAX_PACKET_BYTES = 1 << 28
# A writer that was killed leaves this as the position of the index.
_NO_INDEX = -1


def _check_size_prefix(packet: bytes) -> bytes:
    if int.from_bytes(packet[:4], "little") != len(packet) - 4:
        raise RuntimeError("the flatbuffer has another length than its packet")
    return packet


def _decompress_zstd(packet: bytes) -> bytes:
    return zstandard.decompress(packet, _MAX_PACKET_BYTES)


# The file's header gives its compression as an index into this list: none, then two levels of LZ4,
# then two of Zstandard.
_DECODERS: list[Callable[[bytes], bytes]] = [
    _check_size_prefix,
    *[lz4.frame.decompress] * 2,
    *[_decompress_zstd] * 2,
]


class DamageScan:
    """A check of every packet in an aedat4 file.

    `damaged` lists the byte range of each bad packet. `is_closed` is true if the file ends with a
    complete index.
    """

    def __init__(self, path: Path) -> None:
        self._path, size = path, path.stat().st_size
        self.damaged: list[range] = []
        with path.open("rb") as file:
            if file.read(len(_SIGNATURE)) != _SIGNATURE:
                raise EvsegError("not an aedat4 file")
            self._read_header(file.read(min(int.from_bytes(file.read(4), "little"), size)))
            end = self._index_at if 0 < self._index_at < size else size
            self._packets_end = file.tell()
            # Each packet is preceded by a stream id and a length, of 4 bytes each.
            while (start := file.tell()) + 8 <= end:
                _, length = struct.unpack("<iI", file.read(8))
                if length > min(end - start - 8, _MAX_PACKET_BYTES):
                    break
                if not self._is_intact(file.read(length)):
                    self.damaged.append(range(start, file.tell()))
                self._packets_end = file.tell()
            file.seek(end)
            index = file.read(min(size - end, _MAX_PACKET_BYTES))
            self.is_closed = self._packets_end == end < size and self._is_intact(index)

    def readable(self, scratch: Path) -> Path:
        """Returns the path of a file that dv-processing can read.

        That is the file itself if possible. Otherwise it is a copy in the folder `scratch`, without
        the damaged packets and without an index.
        """
        if not self.damaged and (self.is_closed or self._index_at == _NO_INDEX):
            return self._path
        copy = scratch / self._path.name
        with self._path.open("rb") as source, copy.open("wb") as target:
            for gap in [*self.damaged, range(self._packets_end, self._packets_end)]:
                while (left := gap.start - source.tell()) > 0:
                    target.write(source.read(min(left, _MAX_PACKET_BYTES)))
                source.seek(gap.stop)
            if self._index_at != _NO_INDEX:
                target.seek(_HEADER_AT + self._index_field)
                target.write(struct.pack("<q", _NO_INDEX))
        return copy

    def _read_header(self, header: bytes) -> None:
        """Reads the compression and the position of the index from the file's header.

        The header is a flatbuffer, which leaves out fields that have their default value.
        """
        (table,) = struct.unpack_from("<I", header)
        offsets_at = table - struct.unpack_from("<i", header, table)[0] + 4
        compression, index = struct.unpack_from("<2H", header, offsets_at)
        kind = struct.unpack_from("<i", header, table + compression)[0] if compression else 0
        self._decode, self._index_field = _DECODERS[kind], table + index
        self._index_at = struct.unpack_from("<q", header, table + index)[0] if index else _NO_INDEX

    def _is_intact(self, packet: bytes) -> bool:
        try:
            self._decode(packet)
        except (RuntimeError, zstandard.ZstdError):
            return False
        return True
