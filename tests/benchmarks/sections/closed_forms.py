"""The time of an exact plan for each family and criterion."""

from isolation import in_fresh_process
from tables import duration, table


def report(settings):
    repeats = 1 if settings.smoke else 7
    plans = in_fresh_process("closed_form_designs.plans", n=10**8, repeats=repeats)
    yield table(
        "Closed forms",
        f"Making the design and its plan, for n near 10⁸. The median of {repeats}.",
        [
            {"Family": family} | {criterion: _cell(plan) for criterion, plan in by_criterion.items()}
            for family, by_criterion in plans.items()
        ],
    )


def _cell(plan):
    return f"{duration(plan['seconds'])} (n = {plan['n']:,})"
