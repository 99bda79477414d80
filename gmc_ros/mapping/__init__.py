"""From poses and local views to the occupancy grid."""
