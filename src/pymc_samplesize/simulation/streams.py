"""The independent streams of random numbers that one seed gives."""

from enum import IntEnum

import numpy as np

# A new stream goes last, as a stream's position keys its numbers.
Stream = IntEnum(
    "Stream",
    "TRUTHS FITS DATA TYPICAL SCREEN_TRUTHS SCREEN_DATA TAILS EVENTS TRIAL_RUN PILOT LIMIT LIMIT_POINTS LIMIT_TRUTHS "
    "LIMIT_BOX LIMIT_CONSTRAINTS IDENTIFIED STEADY LIMIT_TAILS COVERAGE KL_SIZES STUDY TARGETS WITNESS",
    start=0,
)


def other_entropy(entropy: int) -> int:
    return int(np.random.default_rng([entropy, len(Stream)]).integers(2**62))
