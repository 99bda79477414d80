"""The gmc command."""
