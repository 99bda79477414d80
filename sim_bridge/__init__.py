"""A simulated LoCoBot, and the worlds that it drives in."""
