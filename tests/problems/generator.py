"""`problem(seed)`: a planning problem and its right answer. The seed modulo the number of kinds picks the kind."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import stats

import pymc_samplesize as pss
from problems.answers import solve
from problems.drafts import Unsuitable, pick
from problems.kinds import KINDS

SCIPY = {
    "Normal": stats.norm,
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "Gamma": lambda alpha, beta: stats.gamma(alpha, scale=1 / beta),
    "Beta": stats.beta,
}


@dataclass
class Problem:
    """`Design(model, target, **design_options).sample_size(criterion, **size_options)` should find `n`."""

    kind: str
    description: str
    model: object
    target: str
    design_options: dict
    criterion: object
    size_options: dict
    n: int


def solved(seed):
    """The first suitable draft of the seed's kind, its goal's number, and the right n."""
    rng = np.random.default_rng(seed)
    for _ in range(200):
        try:
            draft = KINDS[seed % len(KINDS)](rng)
            return draft, *solve(draft)
        except Unsuitable:
            continue
    raise RuntimeError(f"Seed {seed} gave no suitable problem.")


def problem(seed):
    draft, number, n = solved(seed)
    arguments, options = draft.goal.arguments(number), dict(draft.options)
    prior = "the model's own"
    if draft.truth:
        form, options["design_prior"] = design_prior(np.random.default_rng([seed, 1]), draft.truth)
        prior = f"{draft.truth} as {form}"
    goal = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return Problem(
        kind=KINDS[seed % len(KINDS)].__name__,
        description=f"{draft.about}; {draft.goal.name}({goal}) for {draft.target}; design prior {prior}",
        model=draft.build(),
        target=draft.target,
        design_options=options,
        criterion=getattr(pss, draft.goal.name)(**arguments),
        size_options={"multiple_of": draft.step} if draft.step > 1 else {},
        n=n,
    )


def design_prior(rng, truth):
    """One of the ways to write a draft's true values, and its name."""
    laws = {name: value for name, value in truth.items() if isinstance(value, tuple)}
    if not laws:
        return "numbers", dict(truth)
    form = pick(rng, ["SciPy", "PyMC"] + ["a model"] * (len(laws) == len(truth)))
    if form == "a model":
        with pm.Model() as model:
            for name, (family, *parameters) in laws.items():
                getattr(pm, family)(name, *parameters)
        return form, model
    written = dict(truth)
    for name, (family, *parameters) in laws.items():
        written[name] = (SCIPY[family] if form == "SciPy" else getattr(pm, family).dist)(*parameters)
    return form, written
