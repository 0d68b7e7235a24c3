"""Every public call, on a small and a large study."""

from isolation import in_fresh_process
from tables import duration, table


def report(settings):
    columns = {
        f"{'Closed form' if closed_form else 'Poisson regression'}, n = {n:,}": in_fresh_process(
            "public_calls.seconds", n=n, closed_form=closed_form, seed=settings.seed
        )
        for closed_form in (True, False)
        for n in ([100] if settings.smoke else [100, 10**6])
    }
    yield table(
        "Every call",
        "In this order on one design, with default settings, so a call includes whatever it is the first to import or "
        "compile. The regression's `check` and pilot have at most 5,000 rows.",
        [
            {"Call": call} | {name: _cell(times.get(call, "")) for name, times in columns.items()}
            for call in dict.fromkeys(call for times in columns.values() for call in times)
        ],
    )


def _cell(seconds):
    return seconds if isinstance(seconds, str) else duration(seconds)
