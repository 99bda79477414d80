"""What the benchmark feeds in: tours of a house that nothing was tuned on, kept as bags."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.settings import Sensor
from gmc_ros.storage.files import staged
from gmc_ros.storage.messages import Message
from sim_bridge import topics
from sim_bridge.bodies import BODIES
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.recorder import Recorder
from sim_bridge.robot import START_TIME, TICK, Robot, open_world
from sim_bridge.walks import follow, visit_everywhere

HOUSE = 3100
# A LoCoBot's 640x480 pictures, rendered at half that size.
BODY = replace(BODIES["sim"], camera=BODIES["locobot_kobuki"].camera, enlargement=2)
STEPS_A_SECOND = 3  # more than a tour takes


@cache
def house() -> EmbeddedWorld:
    return open_world(str(HOUSE))


@dataclass(frozen=True)
class Drive:
    sensor: Sensor
    seconds: int
    frame_rate: int = 15
    odometry_rate: int = 20
    rest: int = 0  # seconds for which it stands at the end
    jpeg: bool = False

    def bag(self, folder: Path) -> Path:
        path = folder / "-".join(map(str, vars(self).values()))
        if not path.exists():
            with staged(folder) as scratch:
                recorder = Recorder(scratch / path.name)
                for stamp, topic, message in self._messages():
                    recorder.write(f"/{topic}", stamp, message)
                recorder.close()
        return path

    def _messages(self) -> Iterator[tuple[float, str, Message]]:
        robot = Robot(house(), HOUSE, camera=BODY.camera)
        turns = islice(visit_everywhere(robot, house().plan), STEPS_A_SECOND * self.seconds)
        walk = follow(robot, turns, None)
        stamps, odometry = np.array(walk.record.stamps) - START_TIME, np.array(walk.record.odometry)
        yield START_TIME, *topics.mounts(robot, BODY)
        length = self.seconds + self.rest
        frames = np.arange(0.01, length, 1 / self.frame_rate)  # a camera does not keep step with the base
        events = [(at, False) for at in np.arange(0, length, 1 / self.odometry_rate)]
        for at, is_frame in sorted(events + [(at, True) for at in frames]):
            robot.ticks = at / TICK
            robot.true_pose, robot.odometry = (
                se2.interpolate(stamps, poses, min(at, self.seconds)) for poses in (walk.truth, odometry)
            )
            published = (
                topics.frame_messages(robot, self.sensor, BODY)
                if is_frame
                else topics.odometry_messages(robot, BODY)
            )
            for topic, message in published:
                is_packed = self.jpeg and topic == BODY.topics.rgb
                yield (
                    robot.time,
                    *((f"{topic}/compressed", _jpeg(message)) if is_packed else (topic, message)),
                )


def _jpeg(image: Message) -> Message:
    data = cv2.imencode(".jpg", image.data.reshape(image.height, image.width, 3)[..., ::-1])[1]
    return topics.TYPES.types["sensor_msgs/msg/CompressedImage"](image.header, "jpeg", data.ravel())
