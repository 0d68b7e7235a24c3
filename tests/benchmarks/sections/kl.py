"""Confidence sequences, beside confseq's beta-binomial one."""

import json
import subprocess
from pathlib import Path

from isolation import in_fresh_process
from tables import duration, megabytes, table


def report(settings):
    found = {
        steps: in_fresh_process("kl_sequences.ours", steps=steps)
        for steps in ([10**4] if settings.smoke else [10**5, 10**6, 10**7])
    }
    rows = [
        {"Steps": f"{steps:,}", "Time": duration(x["seconds"]), "Peak memory": megabytes(x["peak"])}
        for steps, x in found.items()
    ]
    yield table("Confidence sequences", "A Bernoulli mixture sequence, with its bounds at every step.", rows)
    if settings.confseq:
        steps, ours = next(iter(found.items()))
        script = Path(__file__).parents[1] / "jobs" / "kl_sequences.py"
        theirs = json.loads(
            subprocess.run([settings.confseq, script, str(steps)], capture_output=True, check=True).stdout
        )
        widest = max(a / b for a, b in zip(ours["widths"], theirs["widths"], strict=True))
        yield (
            f"confseq takes {duration(theirs['seconds'])} for {steps:,} steps, "
            f"which is {theirs['seconds'] / ours['seconds']:.0f} "
            f"times as long. At t = 100, 1,000, 10,000 and the end, ours is at most {widest:.4f} times as wide."
        )
