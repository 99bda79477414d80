"""The latest transform between any two frames, for topics and bags alike."""

import numpy as np

IDENTITY = np.eye(4)


class FrameTree:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, np.ndarray]] = {}

    @property
    def frames(self) -> set[str]:
        return {*self._parents, *(parent for parent, _ in self._parents.values())}

    def add(self, parent: str, child: str, transform: np.ndarray) -> None:
        self._parents[child] = parent, transform

    def resolve(self, frame: str) -> str:
        """Relays often add a prefix in TF that the message headers lack."""
        if frame in (frames := self.frames):
            return frame
        prefixed = [known for known in frames if known.endswith(f"/{frame}")]
        return prefixed[0] if len(prefixed) == 1 else frame

    def mount(self, base: str, sensor: str) -> np.ndarray | None:
        """The sensor's 4x4 pose in the base frame, with heights from the floor; None if not connected."""
        base = self.resolve(base)
        from_base, from_sensor = self._ancestors(base), self._ancestors(self.resolve(sensor))
        # A Create 3 hangs its footprint and its body on odom apart, so one trails the other in a turn.
        body = base.replace("base_footprint", "base_link")
        if base not in from_sensor and body in from_sensor:
            base, from_base = body, self._ancestors(body)
        common = next((frame for frame in from_sensor if frame in from_base), None)
        if common is None:
            return None
        mount = np.linalg.inv(from_base[common]) @ from_sensor[common]
        # A base frame may sit at the axle; by REP-120 the footprint lies on the floor.
        for frame, (parent, transform) in self._parents.items():
            if frame.endswith("base_footprint") and parent == base:
                mount[2, 3] -= transform[2, 3]
        for frame, pose in from_sensor.items():
            if frame.endswith("base_footprint"):
                mount[2, 3] = pose[2, 3]
        return mount

    def _ancestors(self, frame: str) -> dict[str, np.ndarray]:
        """The frame's pose in itself and in each frame above it, nearest first."""
        poses, pose = {}, IDENTITY
        while frame not in poses:
            poses[frame] = pose
            frame, transform = self._parents.get(frame, (frame, IDENTITY))
            pose = transform @ pose
        return poses
