"""Time the library beside loops of NUTS fits, and print the figures as Markdown.

To add a section, write a module in sections/ whose report(settings) yields Markdown, and list it in SECTIONS.
What it times goes in jobs/, and is called through isolation.in_fresh_process.
"""

import argparse
import os
import platform
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from settings import Settings

SECTIONS = ("against_nuts", "mixed", "criteria", "scale", "calls", "limits", "closed_forms", "kl", "memory", "gpu")
PACKAGES = ("pymc-samplesize", "pymc", "nutpie", "jax", "numba", "numpy")


def read_arguments(models):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="model", help=f"any of {', '.join(models)}; default all")
    parser.add_argument("--section", action="append", choices=SECTIONS, help="repeatable; default all")
    parser.add_argument("--cold-nutpie", action="store_true", help="give nutpie an empty compilation cache")
    parser.add_argument("--smoke", action="store_true", help="tiny counts, only to see that everything runs")
    parser.add_argument("--confseq", metavar="PYTHON", help="an interpreter that has confseq, to time beside pss.kl")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in models]:
        parser.error(f"unknown model {unknown[0]!r}; choose from {', '.join(models)}")
    return arguments


def conditions(settings):
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    cache = "an empty" if settings.cold_nutpie else "the existing"
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}; {versions}. Seed {settings.seed}. Each side runs in a fresh "
        f"process, with its imports outside the timings. nutpie compiled with {cache} PyTensor and numba "
        "cache; everything else used the existing one."
        + (" **Smoke run: the figures mean nothing.**" if settings.smoke else "")
    )


def main():
    sys.path.append(str(Path(__file__).resolve().parents[1]))
    from further_mixed_models import GROW as FURTHER_GROW
    from further_models import CASES
    from mixed_models import GROW
    from reference_models import ANSWERS
    from untuned_models import CASES as UNTUNED

    known = [*ANSWERS, *((name, n, None, None, eps) for name, n, eps in CASES + UNTUNED)]
    arguments = read_arguments([*dict.fromkeys(name for name, *_ in known), *GROW, *FURTHER_GROW])
    answers = [answer for answer in known if not arguments.models or answer[0] in arguments.models]
    settings = Settings(
        answers, arguments.seed, arguments.cold_nutpie, arguments.smoke, arguments.confseq, arguments.models
    )
    print(conditions(settings), flush=True)
    for section in arguments.section or SECTIONS:
        for text in import_module(f"sections.{section}").report(settings):
            print(f"\n{text}", flush=True)


if __name__ == "__main__":
    main()
