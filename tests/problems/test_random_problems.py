import pytest

from problems import tally
from problems.kinds import KINDS

SEEDS = range(36)


def test_the_seeds_cover_every_kind():
    assert {seed % len(KINDS) for seed in SEEDS} == set(range(len(KINDS)))


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"{seed}-{KINDS[seed % len(KINDS)].__name__}")
def test_a_random_problem_gets_the_right_size(seed):
    record = tally.attempt(seed)
    tally.free_memory()
    assert record["outcome"] == "planned", record
    assert not tally.far_off(record), record


@pytest.mark.slow
def test_intervals_cover_the_right_size_in_300_problems():
    records = list(tally.run(range(300)))
    planned, summary = tally.with_outcome(records, "planned"), tally.summary(records)
    assert not tally.with_outcome(records, "crashed"), summary
    assert len(tally.with_outcome(records, "refused")) < 0.05 * len(records), summary
    assert not any(map(tally.far_off, planned)), summary
    assert sum(map(tally.covers, planned)) >= 0.93 * len(planned), summary
