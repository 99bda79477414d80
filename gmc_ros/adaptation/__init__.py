"""Learns a calibration from the disagreement between maps of the same place."""
