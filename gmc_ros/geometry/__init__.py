"""Poses, cameras and frames."""
