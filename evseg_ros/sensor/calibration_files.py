"""Reads calibration files from ROS, Kalibr, OpenCV and dv-processing, and one-line text files."""

import re
from pathlib import Path
from typing import Any

import cv2
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evseg_ros.errors import EvsegError, cause_of
from evseg_ros.sensor.calibration import FISHEYE, UNKNOWN_SIZE, Calibration
from evseg_ros.sensor.data import Size
from evseg_ros.sensor.drivers import are_of_one_camera
from evseg_ros.settings import GraspSettings

_MAX_FILE_BYTES = 1 << 20
_KNOWN_TOOLS = "ROS's camera_calibration, Kalibr, OpenCV or dv-processing"
# OpenCV's samples and tutorials each use their own key names. They are listed here in lower case
# and without underscores.
_MATRIX_NAMES = "cameramatrix", "k", "mtx"
_DISTORTION_NAMES = "distortioncoefficients", "distcoeffs", "distcoeff", "d", "dist"


def configured_lens(settings: GraspSettings, camera_topic: str) -> Calibration | None:
    """Returns the calibration that the settings hold or name, which overrides the driver's."""
    if settings.calibration_file:
        return read_calibration(Path(settings.calibration_file), camera_topic)
    if not any(settings.lens_size):
        return None
    matrix = _matrix(*settings.lens_intrinsics)
    calibration = Calibration(Size(*settings.lens_size), matrix, tuple(settings.lens_distortion))
    try:
        calibration.check()
    except EvsegError as error:
        raise EvsegError(f"lens_intrinsics: {error}") from error
    return calibration


def read_calibration(path: Path, camera_topic: str = "") -> Calibration:
    """Reads and checks a calibration file.

    If a Kalibr file holds several cameras, `camera_topic` chooses one. It may be any topic of that
    camera.
    """
    path = path.expanduser()
    try:
        if not path.is_file():
            raise EvsegError("no such file")
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise EvsegError("too large for a calibration file")
        calibration = _parse(path, path.read_bytes(), camera_topic)
        calibration.check()
    except (OSError, EvsegError) as error:
        raise EvsegError(f"{path}: {error}") from error
    return calibration


def _parse(path: Path, data: bytes, camera_topic: str) -> Calibration:
    suffix, text = path.suffix.lower(), data.decode("utf-8-sig", errors="replace")
    if not (text := "\n".join(text.splitlines()).strip()):
        raise EvsegError(f"the file is empty, and so not as {_KNOWN_TOOLS} writes it")
    if suffix in (".json", ".xml"):
        return _from_opencv(text) or _read_dv(path)
    if suffix == ".txt" and ":" not in re.sub("#.*", "", text):
        return _from_one_line(text)
    if "opencv-matrix" in text:
        if calibration := _from_opencv(text):
            return calibration
        raise EvsegError("OpenCV cannot parse it, or finds no camera_matrix and distortion in it")
    try:
        # OpenCV's `%YAML:1.0` line is not valid YAML, and people copy it into their own files.
        document = YAML(typ="safe", pure=True).load(re.sub(rb"%YAML:.*", b"", data))
        if isinstance(document, dict) and "cam0" in document:
            return _from_kalibr(document, camera_topic)
        return _from_ros(document)
    except YAMLError as error:
        raise EvsegError(f"not valid YAML ({cause_of(error)})") from error
    except KeyError as error:
        raise EvsegError(f"lacks {error}; expected a file from {_KNOWN_TOOLS}") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise EvsegError(f"not as {_KNOWN_TOOLS} writes it ({error})") from error


def _matrix(fx: float, fy: float, cx: float, cy: float) -> tuple[float, ...]:
    return fx, 0, cx, 0, fy, cy, 0, 0, 1


def _from_ros(document: Any) -> Calibration:
    return Calibration(
        Size(int(document["image_width"]), int(document["image_height"])),
        tuple(map(float, document["camera_matrix"]["data"])),
        tuple(map(float, document["distortion_coefficients"]["data"])),
        str(document.get("distortion_model", "plumb_bob")),
    )


def _from_kalibr(document: dict[str, Any], camera_topic: str) -> Calibration:
    cameras = [value for name, value in document.items() if re.fullmatch(r"cam\d+", str(name))]
    topics = [str(camera.get("rostopic", "")) for camera in cameras]
    if len(cameras) > 1:
        is_ours = [bool(camera_topic) and are_of_one_camera(camera_topic, t) for t in topics]
        if sum(is_ours) != 1:
            raise EvsegError(
                f"holds the cameras of {' and '.join(topics)}: set events_topic to a topic beside "
                "one of those, or keep only this camera in the file, as cam0"
            )
        cameras = [cameras[is_ours.index(True)]]
    (camera,) = cameras
    if camera["camera_model"] != "pinhole":
        raise EvsegError(f"the camera model {camera['camera_model']} is not pinhole")
    return Calibration(
        Size(*map(int, camera["resolution"])),
        _matrix(*map(float, camera["intrinsics"])),
        tuple(map(float, camera.get("distortion_coeffs") or ())),
        str(camera["distortion_model"]),
    )


def _from_one_line(text: str) -> Calibration:
    """Parses `fx fy cx cy k1 k2 p1 p2 [k3]`, as in the University of Zurich's event data sets."""
    words = re.sub("#.*", "", text).replace(", ", " ").split()
    try:
        numbers = [float(word) for word in (words[0].split(",") if len(words) == 1 else words)]
    except ValueError:
        numbers = []
    if len(numbers) not in (8, 9):
        raise EvsegError(
            "expected fx fy cx cy k1 k2 p1 p2, and perhaps k3, with decimal points, in UTF-8"
        )
    return Calibration(UNKNOWN_SIZE, _matrix(*numbers[:4]), tuple(numbers[4:]))


def _from_opencv(text: str) -> Calibration | None:
    """Returns None unless `cv2.FileStorage` finds a matrix and its distortion at the top level."""
    try:
        storage = cv2.FileStorage(f"{text}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        keys = storage.root().keys()
        nodes = {key.lower().replace("_", ""): storage.getNode(key) for key in keys}
        matrix, distortion = (
            next(nodes[name].mat().ravel().tolist() for name in names if name in nodes)
            for names in (_MATRIX_NAMES, _DISTORTION_NAMES)
        )
        numbers = {
            name: node.real() for name, node in nodes.items() if node.isInt() or node.isReal()
        }
    except (cv2.error, SystemError, RuntimeError, AttributeError):
        return None
    size = Size(int(numbers.get("imagewidth", 0)), int(numbers.get("imageheight", 0)))
    named = nodes["distortionmodel"].string() if "distortionmodel" in nodes else "plumb_bob"
    model = FISHEYE if numbers.get("fisheyemodel") else named
    return Calibration(size if all(size) else UNKNOWN_SIZE, tuple(matrix), tuple(distortion), model)


def _read_dv(path: Path) -> Calibration:
    # dv-processing is imported late because it is large, and most users need it for nothing else.
    import dv_processing as dv

    try:
        cameras = dv.camera.CalibrationSet.LoadFromFile(str(path)).getCameraCalibrations()
    except Exception as error:  # Its parsers raise many kinds of error.
        raise EvsegError(
            f"not a dv-processing calibration, nor an OpenCV one ({cause_of(error)})"
        ) from error
    if len(cameras) != 1:
        raise EvsegError(f"holds {len(cameras)} cameras, and must hold one")
    (camera,) = cameras.values()
    (fx, fy), (cx, cy) = camera.focalLength, camera.principalPoint
    kind = camera.distortionModel
    return Calibration(
        Size(*camera.resolution),
        _matrix(fx, fy, cx, cy),
        () if kind == dv.camera.DistortionModel.NONE else tuple(camera.distortion),
        FISHEYE if kind == dv.camera.DistortionModel.EQUIDISTANT else "plumb_bob",
    )
