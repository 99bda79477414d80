"""Decides how the robot moves."""
