"""The map as a graph of places: closes loops, and finds the robot in it."""
