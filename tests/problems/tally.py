"""Plan random problems, and count how often the package finds the right n.

python tests/problems/tally.py FIRST LAST [--out FILE]   run the seeds, both ends included
python tests/problems/tally.py --summarise FILE ...      sum up earlier runs; a seed's last record counts
"""

import argparse
import gc
import json
import statistics
import sys
import time
from pathlib import Path
from unittest import mock

import jax

sys.path.insert(0, str(Path(__file__).parents[1]))

import pymc_samplesize as pss
from problems.generator import problem
from pymc_samplesize.simulation.studies import Studies


def attempt(seed):
    """Plan one problem, and return a record of it whose outcome is "planned", "refused" or "crashed"."""
    posed = problem(seed)
    step = posed.size_options.get("multiple_of", 1)
    record = {"seed": seed, "kind": posed.kind, "description": posed.description, "right": posed.n, "step": step}
    start, confirming, confirm = time.perf_counter(), [], Studies.confirm

    def timed(*args):
        before = time.perf_counter()
        try:
            return confirm(*args)
        finally:
            confirming.append(time.perf_counter() - before)

    try:
        design = pss.Design(posed.model, posed.target, random_seed=seed, progressbar=False, **posed.design_options)
        with mock.patch.object(Studies, "confirm", timed):
            plan = design.sample_size(posed.criterion, **posed.size_options)
        record |= {
            "outcome": "planned",
            "n": int(plan.n),
            "interval": [float(end) for end in plan.n_interval],
            "confirmation_share": sum(confirming) / (time.perf_counter() - start) if confirming else None,
        }
    except Exception as error:
        refused = isinstance(error, pss.ModelError | pss.Unreachable)
        record |= {"outcome": "refused" if refused else "crashed", "error": f"{type(error).__name__}: {error}"}
    return record | {"seconds": round(time.perf_counter() - start, 2)}


def free_memory():
    jax.clear_caches()
    gc.collect()


def run(seeds):
    for count, seed in enumerate(seeds, 1):
        yield attempt(seed)
        if count % 5 == 0:
            free_memory()


def covers(record, rtol=0.0):
    low, high = record["interval"]
    room = record["step"] + rtol * record["right"]
    return low - room <= record["right"] <= high + room


def far_off(record):
    return abs(record["n"] - record["right"]) > max(0.05 * record["right"], record["step"])


def line(record):
    start = f"{record['seed']:>5} {record['kind']:<20} right {record['right']:>10,}"
    if record["outcome"] != "planned":
        reason = " ".join(record["error"].split())[:200]
        return f"{start}  {record['seconds']:.1f} s  {record['outcome'].upper()} {reason}"
    low, high = record["interval"]
    flags = "  MISSED" * (not covers(record)) + "  FAR OFF" * far_off(record)
    return f"{start}  got {record['n']:>10,} ({low:,.0f} to {high:,.0f})  {record['seconds']:.1f} s{flags}"


def with_outcome(records, outcome):
    return [record for record in records if record["outcome"] == outcome]


def summary(records):
    """Coverage and errors are shares of the plans made, and refusals and crashes are shares of all problems."""

    def share(label, some, among, listed=True):
        seeds = f": seeds {', '.join(str(record['seed']) for record in some)}" if some and listed else ""
        return f"{label} {len(some)} of {len(among)} ({len(some) / max(len(among), 1):.1%}){seeds}"

    planned = with_outcome(records, "planned")
    lines = [
        f"{len(records)} problems in {sum(record['seconds'] for record in records):,.0f} s",
        share("Covered", list(filter(covers, planned)), planned, listed=False),
        # Some right answers are good only to 0.2%, and an interval can be narrower than that.
        share("Covered with 0.2% more room", [each for each in planned if covers(each, 0.002)], planned, listed=False),
        share("Off by more than 5% and one unit", list(filter(far_off, planned)), planned),
        share("Refused", with_outcome(records, "refused"), records),
        share("Crashed", with_outcome(records, "crashed"), records),
    ]
    confirmed = [record for record in planned if record["confirmation_share"] is not None]
    if confirmed:
        shares = [record["confirmation_share"] for record in confirmed]
        seconds = [record["seconds"] for record in confirmed]
        lines.append(
            f"Confirmation took {statistics.fmean(shares, seconds):.0%} of the time of {len(shares)} simulated plans "
            f"(median {statistics.median(shares):.0%}; median plan {statistics.median(seconds):.1f} s)"
        )
    return "\n".join(lines)


def read(files):
    records = (json.loads(text) for file in files for text in file.read_text().splitlines() if text.strip())
    return [record for _, record in sorted({record["seed"]: record for record in records}.items())]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, nargs="?")
    parser.add_argument("last", type=int, nargs="?")
    parser.add_argument("--out", type=Path, help="append a JSON line for each seed")
    parser.add_argument("--summarise", type=Path, nargs="+", default=[], metavar="FILE")
    arguments = parser.parse_args()
    if bool(arguments.summarise) == (arguments.last is not None):
        parser.error("give either FIRST and LAST, or --summarise")
    records = read(arguments.summarise)
    for record in run([] if arguments.summarise else range(arguments.first, arguments.last + 1)):
        records.append(record)
        print(line(record), flush=True)
        if arguments.out:
            with arguments.out.open("a") as file:
                print(json.dumps(record), file=file)
    print(summary(records))


if __name__ == "__main__":
    main()
