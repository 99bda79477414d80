"""From wheel odometry to the robot's pose."""
