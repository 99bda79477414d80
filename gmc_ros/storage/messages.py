"""Reads ROS messages, whether rclpy or rosbags made them: both have the same fields."""

from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from gmc_ros.errors import GmcError
from gmc_ros.geometry.camera import BODY_FROM_OPTICAL, Camera

Message = Any
MAX_COORDINATE = 1e7
MIN_CAMERA_HEIGHT = 0.03
MAX_IMAGE_SIDE, MAX_BEAMS = 8192, 20_000
GIVE_FOV = "give its field of view (--fov, or camera.fov in the robot's settings)"
DEPTH_HEADER = 12  # bytes before the PNG in a compressedDepth image

# encoding: (channels, conversion to RGB)
COLOR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8UC1": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    # OpenCV names a Bayer pattern by its second row.
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
# encoding: (type, metres per unit)
DEPTH_ENCODINGS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


def camera_info_topic(image_topic: str) -> str:
    """By image_transport's convention: beside the image, whichever transport carries that."""
    raw_topic = image_topic.removesuffix("/compressed").removesuffix("/compressedDepth")
    return "".join(raw_topic.rpartition("/")[:2]) + "camera_info"


def stamp_of(message: Message) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec * 1e-9


def frame_name(name: str) -> str:
    """ROS 1 allowed a leading slash."""
    return name.lstrip("/")


def encoding_of(image: Message) -> str:
    return image.encoding if hasattr(image, "encoding") else image.format.split(";")[0]


def odometry_pose(message: Message) -> np.ndarray | None:
    if hasattr(message, "transform"):
        return _planar(message.transform.translation, message.transform.rotation)
    return planar_pose(message.pose.pose)


def planar_pose(pose: Message) -> np.ndarray | None:
    """None if the pose is not a real one: NaN, uninitialised, or without a rotation."""
    return _planar(pose.position, pose.orientation)


def _planar(position: Message, q: Message) -> np.ndarray | None:
    length = q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w
    if not (abs(position.x) < MAX_COORDINATE and abs(position.y) < MAX_COORDINATE and 0.5 < length < 2):
        return None
    yaw = np.arctan2(2 * (q.w * q.z + q.x * q.y), q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z)
    return np.array([position.x, position.y, yaw])


def transform_matrix(transform: Message) -> np.ndarray | None:
    t, q = transform.translation, transform.rotation
    if not (np.isfinite(t.x + t.y + t.z) and 0.5 < q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w < 2):
        return None
    return _matrix(t.x, t.y, t.z, q.x, q.y, q.z, q.w)


@lru_cache(maxsize=256)
def _matrix(*pose: float) -> np.ndarray:
    """Most of a robot's links come again and again unchanged."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(pose[3:]).as_matrix(), pose[:3]
    return matrix


def optical_mount(mount: np.ndarray) -> np.ndarray:
    if mount[2, 3] < MIN_CAMERA_HEIGHT:
        raise GmcError(f"TF puts the camera {mount[2, 3]:.2f} m above the floor: publish its true height")
    # Many drivers stamp images with the camera's body frame, whose z points up, not with its optical one.
    if mount[2, 2] > 0.5:
        mount = mount.copy()
        mount[:3, :3] = mount[:3, :3] @ BODY_FROM_OPTICAL
    return mount


def camera_of(info: Message, mount: np.ndarray, rectified: bool) -> Camera:
    k, d, p = (np.array(getattr(info, name if hasattr(info, name) else name.upper())) for name in "kdp")
    matrix = p.reshape(3, 4)[:, :3] if rectified and p[0] else k.reshape(3, 3)
    if not (matrix[0, 0] > 0 and matrix[1, 1] > 0 and info.width and info.height):
        raise GmcError(f"the camera info has no focal length: calibrate the camera, or {GIVE_FOV}")
    camera = Camera(info.width, info.height, matrix, mount)
    if rectified or not d.any():
        return camera
    fisheye = info.distortion_model in ("equidistant", "fisheye")
    # Drivers send from 4 to 14 coefficients; OpenCV takes only some of those lengths.
    return replace(camera, distortion=np.pad(d, (0, 14))[: 4 if fisheye else 14], fisheye=fisheye)


def color_of(image: Message) -> np.ndarray:
    if hasattr(image, "format"):
        return cv2.cvtColor(_decompress(image, 0, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
    if image.encoding not in COLOR_ENCODINGS:
        raise GmcError(f"images are encoded as '{image.encoding}': publish rgb8, bgr8 or compressed ones")
    channels, conversion = COLOR_ENCODINGS[image.encoding]
    pixels = _pixels(image, "u1", channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth_of(image: Message) -> np.ndarray:
    """In metres."""
    compressed = hasattr(image, "format")
    if (encoding := encoding_of(image)) not in DEPTH_ENCODINGS or (compressed and encoding == "32FC1"):
        raise GmcError(f"depth images are encoded as '{encoding}': publish 16UC1, or uncompressed 32FC1")
    kind, unit = DEPTH_ENCODINGS[encoding]
    if compressed:
        header = DEPTH_HEADER if "compressedDepth" in image.format else 0
        return _decompress(image, header, cv2.IMREAD_UNCHANGED) * np.float32(unit)
    return _pixels(image, kind, 1)[..., 0] * np.float32(unit)


def beams_of(scan: Message) -> tuple[np.ndarray, np.ndarray]:
    """Ranges, with NaN for no return, and their angles."""
    if not (0 < len(scan.ranges) <= MAX_BEAMS and np.isfinite(scan.angle_min + scan.angle_increment)):
        raise GmcError(f"a laser scan needs angles and 1 to {MAX_BEAMS} ranges: check the laser's driver")
    ranges = np.array(scan.ranges, float)
    ranges[~((ranges > max(scan.range_min, 0)) & (ranges < scan.range_max))] = np.nan
    return ranges, scan.angle_min + scan.angle_increment * np.arange(len(ranges))


def _pixels(image: Message, kind: str, channels: int) -> np.ndarray:
    _limit(image.width, image.height)
    dtype = np.dtype((">" if image.is_bigendian else "<") + kind)
    row = image.width * channels * dtype.itemsize
    if not (row and image.height and row <= image.step and image.height * image.step <= len(image.data)):
        raise GmcError("an image has less data than its size and step say: check the camera's driver")
    strides = (image.step, channels * dtype.itemsize, dtype.itemsize)
    return np.ndarray((image.height, image.width, channels), dtype, image.data, strides=strides)


def _decompress(image: Message, header: int, flags: int) -> np.ndarray:
    data = np.frombuffer(image.data, np.uint8)[header:]
    if (pixels := decode_image(data, flags | cv2.IMREAD_IGNORE_ORIENTATION)) is None:
        raise GmcError(f"a '{image.format}' image cannot be decoded: publish JPEG, PNG or raw images")
    return pixels


def decode_image(data: np.ndarray, flags: int) -> np.ndarray | None:
    """None if it is no picture. Its size is read first, as a small file can unpack to gigabytes."""
    try:
        _limit(*Image.open(BytesIO(data.data)).size)
    except (OSError, Image.DecompressionBombError):
        return None
    return cv2.imdecode(data, flags)


def _limit(width: int, height: int) -> None:
    if max(width, height) > MAX_IMAGE_SIDE:
        raise GmcError(f"an image is {width}x{height}: use at most {MAX_IMAGE_SIDE} pixels a side")
