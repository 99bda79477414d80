"""The messages that our nodes publish."""

from array import array
from dataclasses import asdict, dataclass

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import GridCells, OccupancyGrid, Path
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import Header, MultiArrayDimension, UInt8MultiArray
from tf2_msgs.msg import TFMessage

from gmc_ros.geometry.link import Link
from gmc_ros.mapping.grid import RESOLUTION, Occupancy
from gmc_ros.perception.view import LocalView
from gmc_ros.storage.messages import planar_pose, stamp_of

MAX_VARIANCE = 1e4
SCAN_RANGE = 6.0  # beyond any camera's view
SCAN_STEP = float(np.radians(1))
PLANAR_AXES = [0, 1, 5]  # x, y and yaw among a covariance's six


def header(stamp: float, frame: str = "") -> Header:
    seconds, nanoseconds = divmod(round(stamp * 1e9), 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame)


def pose_message(pose: np.ndarray) -> Pose:
    message = Pose()
    message.position.x, message.position.y = float(pose[0]), float(pose[1])
    message.orientation.z, message.orientation.w = float(np.sin(pose[2] / 2)), float(np.cos(pose[2] / 2))
    return message


def estimate_message(head: Header, pose: np.ndarray, covariance: np.ndarray) -> PoseWithCovarianceStamped:
    message = PoseWithCovarianceStamped(header=head)
    message.pose.pose = pose_message(pose)
    message.pose.covariance.reshape(6, 6)[np.ix_(PLANAR_AXES, PLANAR_AXES)] = covariance
    return message


def estimate_of(message: PoseWithCovarianceStamped) -> Link | None:
    pose, covariance = planar_pose(message.pose.pose), message.pose.covariance.reshape(6, 6)
    variances = np.nan_to_num(np.diag(covariance)[PLANAR_AXES]).clip(0, MAX_VARIANCE)
    return None if pose is None else Link(pose, np.diag(variances))


def path_message(heads: list[Header], poses: list[np.ndarray]) -> Path:
    stamped = [
        PoseStamped(header=head, pose=pose_message(pose)) for head, pose in zip(heads, poses, strict=True)
    ]
    return Path(header=stamped[-1].header, poses=stamped)


def transform_message(head: Header, child: str, pose: np.ndarray) -> TFMessage:
    link, planar = TransformStamped(header=head, child_frame_id=child), pose_message(pose)
    link.transform.translation.x, link.transform.translation.y = planar.position.x, planar.position.y
    link.transform.rotation = planar.orientation
    return TFMessage(transforms=[link])


def grid_message(head: Header, occupancy: Occupancy) -> OccupancyGrid:
    message = OccupancyGrid(header=head)
    message.info.map_load_time, message.info.resolution = head.stamp, RESOLUTION
    message.info.height, message.info.width = occupancy.cells.shape
    message.info.origin = pose_message(np.append(occupancy.origin, 0))
    message.data = array("b", occupancy.cells.tobytes())
    return message


def cells_message(head: Header, centres: np.ndarray) -> GridCells:
    cells = [Point(x=x, y=y) for x, y in centres.tolist()]
    return GridCells(header=head, cell_width=RESOLUTION, cell_height=RESOLUTION, cells=cells)


def image_message(head: Header, image: np.ndarray) -> Image:
    height, width, _ = image.shape
    message = Image(header=head, height=height, width=width, encoding="rgb8", step=3 * width)
    message.data = array("B", image.tobytes())
    return message


def occupancy_of(message: OccupancyGrid) -> Occupancy:
    cells = np.frombuffer(message.data, np.int8).reshape(message.info.height, message.info.width)
    return Occupancy(cells, np.array([message.info.origin.position.x, message.info.origin.position.y]))


def scan_message(head: Header, view: LocalView, obstacles: np.ndarray) -> LaserScan:
    """About the base. A direction with no obstacle in sight is NaN, so it clears nothing unseen."""
    points = np.concatenate([view.far[view.hit], obstacles]) @ [1, 1j]
    bearings = np.angle(np.concatenate([view.far @ [1, 1j], points]))
    first, last = np.rint(np.array([bearings.min(), bearings.max()]) / SCAN_STEP).astype(int).tolist()
    ranges = np.full(last - first + 1, np.nan, np.float32)
    np.fmin.at(ranges, np.rint(np.angle(points) / SCAN_STEP).astype(int) - first, np.abs(points))
    message = LaserScan(header=head, angle_min=first * SCAN_STEP, angle_max=last * SCAN_STEP)
    message.angle_increment, message.range_max = SCAN_STEP, SCAN_RANGE
    message.ranges = array("f", ranges.tobytes())
    return message


def session_of(message: UInt8MultiArray) -> str:
    return message.layout.dim[0].label if message.layout.dim else ""


def bytes_message(data: bytes, session: str) -> UInt8MultiArray:
    """`session` tells apart what belongs to another mapper, or to this one before a rollback."""
    message = UInt8MultiArray()
    message.layout.dim = [MultiArrayDimension(label=session, size=len(data), stride=len(data))]
    message.data = array("B", data)
    return message


@dataclass(frozen=True)
class Progress:
    phase: str  # a driver's, or "idle" before the start
    completed: int = 0
    trips: int = 0
    step: int = 0
    reason: str = ""  # why it stopped, or did not reach its goal

    @property
    def is_driving(self) -> bool:
        return self.phase in ("outward", "turning", "returning", "exploring", "navigating")

    def message(self, stamp: float) -> DiagnosticArray:
        status = DiagnosticStatus(name="round_trip", message=self.reason or self.phase)
        status.level = DiagnosticStatus.WARN if self.reason else DiagnosticStatus.OK
        status.values = [KeyValue(key=key, value=str(value)) for key, value in asdict(self).items()]
        return DiagnosticArray(header=header(stamp), status=[status])

    @classmethod
    def of(cls, message: DiagnosticArray) -> tuple["Progress", float]:
        phase, completed, trips, step, reason = (entry.value for entry in message.status[0].values)
        return cls(phase, int(completed), int(trips), int(step), reason), stamp_of(message)
