"""Runs one of our launch files as `ros2 launch` would: the private ROS 2 lacks that verb."""

import sys
from pathlib import Path

from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

source = PythonLaunchDescriptionSource(str(Path(__file__).parent.parent / "launch" / sys.argv[1]))
declared = source.try_get_launch_description_without_context().get_launch_arguments()
if {"-h", "--help"} & set(sys.argv):
    print(*(f"{one.name + ':=':15} {one.description}" for one in declared), sep="\n")
    sys.exit()
names = [one.name for one in declared]
arguments = [word.partition(":=")[::2] for word in sys.argv[2:]]
for word, (name, _) in zip(sys.argv[2:], arguments, strict=True):
    if name not in names or ":=" not in word:
        sys.exit(f"error: '{word}' is not name:=value with one of these names: {', '.join(names)}")
service = LaunchService(noninteractive=True)
service.include_launch_description(
    LaunchDescription([IncludeLaunchDescription(source, launch_arguments=arguments)])
)
sys.exit(service.run())
