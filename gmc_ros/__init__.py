"""Maps a building from one RGB camera and wheel odometry, and calibrates itself."""
