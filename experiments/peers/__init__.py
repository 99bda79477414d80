"""Compares gmc map with other 2D mappers on real laser bags."""
