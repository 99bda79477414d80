"""Bumpers, cliff sensors, the dock and the battery: whatever topics the robot's settings name."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rclpy.qos import qos_profile_sensor_data
from rosidl_runtime_py.utilities import get_message

from gmc_ros.nodes.base import BaseNode
from gmc_ros.settings import Hazard
from gmc_ros.storage.messages import Message


def is_present(hazard: Hazard, message: Message) -> bool:
    values: list[Any] = [message]
    for name in hazard.field.split("."):
        members = (getattr(value, name) for value in values)
        values = [
            each for member in members for each in (member if isinstance(member, Iterable) else [member])
        ]
    if hazard.below is not None:
        return any(value < hazard.below for value in values)
    return any(value in hazard.values for value in values) if hazard.values else any(values)


class Hazards:
    def __init__(self, node: BaseNode, hazards: dict[str, Hazard], on_hazard: Callable[[str], None]) -> None:
        self._node, self._hazards, self._on_hazard = node, hazards, on_hazard
        self._faults: dict[str, str | None] = {}  # by hazard
        self._unreadable: set[str] = set()
        for name, hazard in hazards.items():
            try:
                kind = get_message(hazard.type)
            except (ImportError, AttributeError):
                fix = f"install {hazard.type.partition('/')[0]}"
                self._faults[name] = (
                    f"{name} cannot be read without {hazard.type}: {fix}" if hazard.required else None
                )
                self._unreadable.add(name)
                continue
            node.create_subscription(
                kind, hazard.topic, partial(self._on_message, name), qos_profile_sensor_data
            )

    def problems(self) -> list[str]:
        """What forbids driving now."""
        found = [fault for fault in self._faults.values() if fault]
        for name, hazard in self._hazards.items():
            if hazard.required and not self._faults.get(name) and (fault := self._unheard(hazard)):
                found.append(fault)
        return list(dict.fromkeys(found))

    def unwatched(self) -> list[str]:
        """Those that have no publisher, or cannot be read."""
        return [name for name, one in self._hazards.items() if name in self._unreadable or self._unheard(one)]

    def _unheard(self, hazard: Hazard) -> str | None:
        published = {info.topic_type for info in self._node.get_publishers_info_by_topic(hazard.topic)}
        if not published:
            return f"the hazard topic {hazard.topic} has no publisher: {hazard.enable}"
        if hazard.type.replace("/msg/", "/") not in {kind.replace("/msg/", "/") for kind in published}:
            return f"the hazard topic {hazard.topic} carries {', '.join(published)}, not {hazard.type}"
        return None

    def _on_message(self, name: str, message: Message) -> None:
        hazard = self._hazards[name]
        try:
            fault = f"the robot reports: {name}" if is_present(hazard, message) else None
        except (AttributeError, TypeError):
            fault = f"{hazard.type} has no number in '{hazard.field}': correct the hazard '{name}'"
        self._faults[name] = fault
        if fault:
            self._on_hazard(fault)
