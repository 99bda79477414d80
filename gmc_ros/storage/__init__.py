"""Messages, bags, maps, calibrations and reports."""
