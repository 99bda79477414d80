# A TurtleBot 3 Waffle Pi, from its bring-up files. Not tried on the robot.
topics:
  rgb: /camera/image_raw
frames:
  base: base_footprint
driving:
  radius: 0.22
  speed: 0.15
