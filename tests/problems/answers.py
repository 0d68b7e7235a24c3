"""The goal's number for a draft, and the smallest n from which the goal then keeps holding."""

from functools import cache

import numpy as np

from problems.drafts import Unsuitable, tidy


def solve(draft):
    """Return (number, n), or raise `Unsuitable`. Sizes below are counted in multiples of the draft's step."""
    goal, start, least = draft.goal, draft.size // draft.step, -(-draft.smallest // draft.step)
    studies = cache(lambda m: draft.studies(m * draft.step))

    later = int(np.ceil(1.5 * start))
    number = goal.number(studies(start))
    if start <= least or not goal.steep(number, goal.number(studies(later)), later / start):
        raise Unsuitable
    if start < 500:
        number = (number + goal.number(studies(start - 1))) / 2
    number = tidy(number, 3 if goal.claims else 4)

    @cache
    def slack(m):
        if not least <= m <= 4 * start:
            raise Unsuitable
        return goal.slack(studies(m), number)

    m = crossing(slack, start)
    if goal.tooth(studies(m), number) is not None:
        tooth = cache(lambda m: goal.tooth(studies(m), number))
        m, easier, harder = (last_failure(slack, tooth, m, shift) + 1 for shift in (0, -0.002, 0.002))
        if harder - easier > max(1, 0.025 * m):  # A whole tooth hangs on the third decimal of a probability.
            raise Unsuitable
    tied = m < 500 and min(slack(m), -slack(m - 1)) < 0.02 * (slack(m) - slack(m - 1))
    if tied or slack(max(least, m // 2)) > 0 or slack(max(later, m)) <= 0:
        raise Unsuitable
    return number, m * draft.step


def crossing(slack, start):
    """A size near `start` that holds while the one before fails, by bisection."""
    low, high, stride = start - 1, start, 1 + start // 1000
    while slack(high) <= 0:
        low, high, stride = high, high + stride, 2 * stride
    while slack(low) > 0:
        low, high, stride = low - stride, low, 2 * stride
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if slack(middle) > 0 else (middle, high)
    return high


def last_failure(slack, tooth, start, shift):
    """The last size on a sawtooth whose slack is at most `shift`.

    None fails past a size whose slack exceeds the height of the teeth. Along one tooth the slack is least at an end, so
    a range is split until its ends share a tooth, or are neighbours, or agree to five figures.
    """

    def within(low, high):
        if high - low <= max(1, low // 100_000) or (tooth(low)[0] == tooth(high)[0] and slack(low) > shift):
            return low if slack(low) <= shift else None
        middle = (low + high) // 2
        return within(middle, high) or within(low, middle)

    stride, high = 1 + start // 50, start
    while slack(high) <= tooth(high)[1] + 0.004:
        high += stride
    while not (found := within(high - stride, high)):
        high -= stride
    return found
