"""What a design holds fixed, which sets a floor under the posterior variance."""

from pymc_samplesize.simulation.setup import Setup
from pymc_samplesize.wording import listed


def held_fixed(setup: Setup) -> list[str]:
    """In sentences."""
    model, found = setup.growth.first, []
    parameters = model.functions.parameters
    if fixed := [name for sized in model.terms if not sized.grows for name in sized.term.visible]:
        found.append(f"The data of {listed(fixed)} keep their size; leave fixed= out to let them grow.")
    if collected := parameters.collected_names:
        found.append(f"The data of {listed(collected)} are collected, and do not grow.")
    factors = {
        (parameters.dim_of(name, 0) or name).removesuffix("__factor_dim"): parameters.shapes[name][0]
        for name in model.functions.latent.names
        if name in setup.lasting and parameters.shapes[name]
    }
    if factors:
        counts = ", ".join(f"{count:,} of '{name}'" for name, count in factors.items())
        most = max(factors, key=factors.__getitem__)
        found.append(f'The groups stay at {counts}; name those that should grow, as in grow="{most}".')
    return found
