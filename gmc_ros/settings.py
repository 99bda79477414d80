"""A robot's settings, as a file under config/ holds them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Sensor = Literal["rgb", "depth", "scan"]
Topic = Annotated[str, Field(pattern=r"^(/|~/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*$")]
Share = Annotated[float, Field(ge=0, le=1)]
Polygon = Annotated[tuple[tuple[Share, Share], ...], Field(min_length=3)]


class _Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Topics(_Group):
    odometry: Topic = "odom"
    velocity: Topic = "cmd_vel"
    rgb: Topic = "camera/color/image_raw"
    depth: Topic = "camera/depth/image_rect_raw"
    scan: Topic = "scan"
    tf: Topic = "/tf"
    goal: Topic | None = None
    reliable: bool = False


class Frames(_Group):
    map: str = "map"
    odom: str = "odom"
    base: str = "base_link"


class CameraSettings(_Group):
    """In metres and degrees. What is given here replaces what TF and the camera info say."""

    height: float | None = Field(default=None, ge=0.03, le=3)
    tilt: float = Field(default=0, ge=-45, le=90)
    ahead: float = Field(default=0, ge=-1, le=1)
    fov: float | None = Field(default=None, ge=10, le=160)
    mask: tuple[Polygon, ...] = ()
    tilt_command: str = ""

    @model_validator(mode="after")
    def _require_whole_mount(self) -> "CameraSettings":
        if (self.tilt or self.ahead) and not self.height:
            raise ValueError("tilt and ahead replace TF only together with height")
        return self


class Driving(_Group):
    radius: float = Field(default=0.18, gt=0.05, le=0.6)
    speed: float = Field(default=0.2, gt=0.02, le=0.4)
    turn_speed: float = Field(default=0.5, gt=0.1, le=1.2)
    acceleration: float = Field(default=0.6, ge=0.1, le=1.5)
    steps: int = Field(default=50, ge=5, le=200)
    max_distance: float = Field(default=12.5, ge=1, le=50)


class Hazard(_Group):
    """Without `values` or `below`, the hazard is there whenever the field is not zero."""

    topic: Topic
    type: str = Field(pattern=r"^\w+/(msg/)?\w+$")
    field: str = Field(pattern=r"^\w+(\.\w+)*$")
    values: tuple[int, ...] = ()
    below: float | None = None
    required: bool = True
    enable: str = "start the base's driver"


class RobotSettings(_Group):
    topics: Topics = Topics()
    frames: Frames = Frames()
    camera: CameraSettings = CameraSettings()
    driving: Driving = Driving()
    teachers: tuple[Literal["depth", "scan"], ...] = ("depth", "scan")
    hazards: dict[str, Hazard] = {}
