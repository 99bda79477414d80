"""From a sensor's frame to the local view: where free floor ends and obstacles begin."""
