import numpy as np

# Odometry that moves both this far and this fast in one message may have been reset.
JUMP_SIZE, JUMP_SPEED = np.array([0.3, 0.3, 0.6]), np.array([2.5, 2.5, 5.0])
MAX_CATCH_UP = 5.0  # metres; no stall of odometry hides more


def is_jump(twists: np.ndarray, durations: np.ndarray) -> np.ndarray:
    return np.any(np.abs(twists) > np.maximum(JUMP_SIZE, JUMP_SPEED * durations[..., None]), axis=-1)
