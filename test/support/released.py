"""Files as earlier releases wrote them. `test/formats/README.md` says what each one is."""

import lzma
import shutil

from support.streams import ROOT

_FILES = ROOT / "test" / "formats" / "files"


def released(name, folder):
    """Copies the file or folder of this name into `folder`, so that a test cannot change it."""
    if (_FILES / name).is_dir():
        shutil.copytree(_FILES / name, folder / name)
    else:
        (folder / name).write_bytes(lzma.decompress((_FILES / f"{name}.xz").read_bytes()))
    return folder / name
