"""Training of the shipped weights, and the measurements in the docs."""
