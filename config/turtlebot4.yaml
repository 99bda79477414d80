# A TurtleBot 4, from its bring-up files. Not tried on the robot.
topics:
  rgb: /oakd/rgb/preview/image_raw
  depth: /oakd/stereo/image_raw
