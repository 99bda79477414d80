# A LoCoBot on a Create 3 base, from Interbotix's launch files. Not tried on the robot.
topics:
  odometry: /locobot/mobile_base/odom
  velocity: /locobot/mobile_base/cmd_vel
  # From realsense-ros 4.55 on, these begin /locobot/camera/camera.
  rgb: /locobot/camera/color/image_raw
  depth: /locobot/camera/depth/image_rect_raw
  scan: /locobot/scan
frames:
  odom: locobot/odom
  base: locobot/base_footprint
driving:
  radius: 0.2
