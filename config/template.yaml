# Copy this file, change what differs, and launch with robot:=path/to/my_robot.yaml.
# These are the defaults. The file's name is the robot's: its calibration is kept under that name.

topics:
  odometry: odom                      # nav_msgs/Odometry
  velocity: cmd_vel                   # Twist or TwistStamped, whichever the base subscribes to
  rgb: camera/color/image_raw         # may end in /compressed; camera_info must lie beside it
  depth: camera/depth/image_rect_raw  # for sensor:=depth
  scan: scan                          # for sensor:=scan
  tf: /tf                             # /my_robot/tf if TF is namespaced; tf_static lies beside it
  goal: null                          # goal_pose takes RViz's goals, beside round_trip/goal_pose. Not with Nav2,
                                      # which takes them too.
  reliable: false                     # true loses no frame, but does not hear best-effort publishers

teachers: [depth, scan]               # with sensor:=rgb, these label its pictures wherever they are published

frames:                               # as TF names them, which message headers may not
  map: map
  odom: odom
  base: base_link                     # the odometry's child frame

camera:
  height: null                        # metres above the floor. If given, it and the next two replace TF.
  tilt: 0                             # degrees downwards
  ahead: 0                            # metres in front of the base frame
  fov: null                           # horizontal degrees. If given, it replaces the camera info.
  mask: []                            # polygons over the robot's own body, in shares of the picture's width and
                                      # height from its top left: [[[0.3, 1], [0.5, 0.8], [0.7, 1]]]
  tilt_command: ""                    # what gmc doctor prints if the camera should look further down

driving:
  radius: 0.18                        # metres, of a circle that holds the robot; up to 0.6
  speed: 0.2                          # m/s; up to 0.4
  turn_speed: 0.5                     # rad/s; up to 1.2
  acceleration: 0.6                   # m/s²; up to 1.5. Stopping never waits.
  steps: 50                           # of 0.25 m or 10 degrees, on each way out; 5 to 200.
                                      # Up to half as many again, while under a third went forward.
  max_distance: 12.5                  # metres from where the trips, the exploring or the way to a goal began; 1 to 50

# Each hazard stops the robot, and keeps it from starting. Name your bumpers and cliff sensors here.
# hazards:
#   bump:
#     topic: /hazard_detection
#     type: irobot_create_msgs/msg/HazardDetectionVector
#     field: detections.type          # looks into every element of a list
#     values: [1]                     # or "below: 0.15"; with neither, anything but zero is a hazard
#     required: true                  # no driving while the topic has no publisher
#     enable: start the base's driver # what to tell the user then
