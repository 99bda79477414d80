"""Maps, drives round trips and adapts. It imports nothing of ours: `ros2` may run another Python."""

import os
import signal
import time
from functools import partial
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, EmitEvent, OpaqueFunction, Shutdown
from launch.events import matches_action
from launch.events.process import SignalProcess
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(get_package_share_directory("gmc_ros")) / "config"
PRESETS = sorted(path.stem for path in CONFIG.glob("*.yaml") if path.stem != "template")
ARGUMENTS = [
    # name, default, description, choices
    ("robot", "sim", f"{', '.join(PRESETS)}, or the path of a YAML file", None),
    ("sensor", "rgb", "What to map with", ["rgb", "depth", "scan"]),
    ("method", "fast", "How to adapt", ["fast", "paper", "moda"]),
    ("device", "auto", "Where to adapt", ["auto", "cpu", "cuda"]),
    ("trips", "0", "How many round trips; 0 ends them once more would not help", None),
    ("output", "", "The results' folder; by default a new one under ./gmc_output", None),
    ("map", "", "The folder of a saved map, to go on from", None),
    ("localize", "false", "Only find the robot in that map, and leave it as it is", ["true", "false"]),
    ("rviz", "false", "Open RViz", ["true", "false"]),
    ("record", "false", "Keep what RViz shows in the results, for Foxglove", ["true", "false"]),
    ("adapter", "true", "Run the adapter here; false if it runs on another host", ["true", "false"]),
    ("use_sim_time", "false", "For a bag played with --clock, or another simulator", ["true", "false"]),
    ("simulator", "embedded", "The simulated robot's back end", ["embedded", "habitat"]),
    ("scene", "0", "The simulated house: a .glb file, or the seed of a generated one", None),
    ("task", "trips", "What the simulated robot does by itself", ["trips", "explore"]),
    ("seed", "0", "The simulated robot's start and noise", None),
    ("severity", "1.0", "The simulated odometry's error, as a multiple of the LoCoBot's", None),
    ("corruption", "", "Spoils the simulated camera: speckle, dark_room, low_light, defocus, ...", None),
    ("bag", "", "A new folder in which to record the simulated robot's topics", None),
]


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description, choices=choices)
        for name, default, description, choices in ARGUMENTS
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_nodes)])


def _nodes(context):
    given = context.launch_configurations
    simulated = given["robot"] == "sim"
    settings = _settings_file(given["robot"])
    # The simulated robot keeps to its namespace, so that it can never move a real one.
    namespace = "/sim" if simulated else None
    remappings = [(f"/{name}", f"/sim/{name}") for name in ("tf", "tf_static", "clock") if simulated]
    ros_home = Path(os.environ.get("ROS_HOME", "~/.ros"))

    def node(name, on_exit=_end_launch, **parameters):
        typed = {key: ParameterValue(value, value_type=type(value)) for key, value in parameters.items()}
        return Node(
            package="gmc_ros",
            executable=name,
            namespace=namespace,
            remappings=remappings,
            parameters=[typed] if typed else None,
            output="screen",
            sigterm_timeout="60" if name == "mapper" else "5",  # it saves its results as it ends
            on_exit=on_exit,
        )

    sim_time = simulated or given["use_sim_time"] == "true"
    localize, trips = given["localize"] == "true", _number(given, "trips", int)
    records = given["record"] == "true"
    output = given["output"] or time.strftime("gmc_output/%Y-%m-%d_%H-%M-%S") * records
    driver = node(
        "round_trip",
        robot=str(settings),
        trips=trips,
        task=given["task"],
        autostart=simulated and not localize,
    )
    nodes = [
        node(
            "mapper",
            robot=str(settings),
            sensor=given["sensor"],
            method=given["method"],
            output=output,
            map=given["map"],
            localize=localize,
            memory="" if simulated else str(ros_home / "gmc_ros" / settings.stem),
            use_sim_time=sim_time,
        ),
        driver,
    ]
    if given["adapter"] == "true":
        on_exit = _end_launch if simulated else partial(_stop_trips, driver)
        nodes += [node("adapter", on_exit, device=given["device"])]
    if records:
        # It ends by itself before the disk is full, and all else goes on.
        nodes += [node("recorder", None, robot=str(settings), output=output, use_sim_time=sim_time)]
    if simulated:
        numbers = {"seed": _number(given, "seed", int), "severity": _number(given, "severity", float)}
        words = {name: given[name] for name in ("simulator", "sensor", "scene", "bag", "corruption")}
        nodes += [node("sim", **words, **numbers)]
        nodes += [node("score")]
    if given["rviz"] == "true":
        view = {"arguments": ["-d", str(CONFIG / "adapt.rviz")], "parameters": [{"use_sim_time": sim_time}]}
        nodes += [
            Node(package="rviz2", executable="rviz2", namespace=namespace, remappings=remappings, **view)
        ]
    return nodes


def _settings_file(robot):
    path = CONFIG / f"{robot}.yaml" if robot in PRESETS else Path(robot).expanduser().absolute()
    if not path.is_file():
        raise ValueError(f"robot:={robot} is not a file: give a YAML file, or one of {', '.join(PRESETS)}")
    return path


def _number(given, name, kind):
    try:
        return kind(given[name])
    except ValueError:
        raise ValueError(f"{name}:={given[name]} is not a valid {kind.__name__}") from None


def _stop_trips(driver, event, context):
    if context.is_shutdown:
        return None
    return EmitEvent(
        event=SignalProcess(signal_number=signal.SIGUSR1, process_matcher=matches_action(driver))
    )


def _end_launch(event, context):
    if context.is_shutdown:
        return None
    if event.returncode:
        # Only an exception makes the launch itself exit with a failure.
        raise RuntimeError(f"{event.process_name} failed: see its error above")
    return Shutdown(reason=f"{event.process_name} has ended")
