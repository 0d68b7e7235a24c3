"""The second study of Martin and Elster (arXiv:1907.12795): how many songs pin down their mean length?

The lengths here are SIMULATED, as the Million Song Dataset may not be copied. They have the mean, SD and skewness of
its 10,000-song subset (Bertin-Mahieux, Ellis, Whitman and Lamere, ISMIR 2011). The paper's priors are not known to
us, so this shows its findings, and matches none of its figures.
"""

import numpy as np
from scipy import stats

import pymc_samplesize as pss

MEAN, SD, SKEWNESS, SONGS = 238.4, 113.9, 3.4, 9999
lengths = stats.pearson3(SKEWNESS, MEAN, SD).ppf((np.arange(SONGS) + 0.5) / SONGS)
print(f"Simulated song lengths: mean {lengths.mean():.1f} s, SD {lengths.std():.1f} s.\n")

# The variance has prior mean 10,000 s² and prior SD about 4,000 s².
design = pss.NormalDesign(alpha=8, beta=70_000, prior_n=0.1, prior_mean=240, random_seed=1)

print("1. A margin of k = 2 covers about 96% of the studies that the prior allows.\n")
print(design.sample_size(pss.VPVC(eps=5)))

print("\n2. On the songs, APVC often misses where VPVC succeeds.\n")
for eps in (15, 7, 3):
    for criterion in (pss.APVC(eps), pss.VPVC(eps)):
        n = design.sample_size(criterion).n
        rate = design.success_rate(n, eps, data=lengths).item()
        print(f"   eps = {eps:>2} s {type(criterion).__name__}: n = {n:>4}, and {rate:4.0%} of subsamples reach eps")

print("\n3. Over priors, success splits into near 0% and near 100% as eps shrinks.\n")
grid = {"variance_mean": np.linspace(3000, 20_000, 15), "variance_sd": np.linspace(500, 6000, 15)}
for eps in (15, 7, 2.5):
    rates = design.sensitivity(pss.VPVC(eps), grid, data=lengths)["success_rate"]
    print(
        f"   eps = {eps:>3} s: {((rates > 0.05) & (rates < 0.95)).mean().item():4.0%} of priors lie between 5% and 95%"
    )

print("\n4. A wider prior makes VPVC conservative, and does little for APVC.\n")
for criterion in (pss.APVC(5), pss.VPVC(5)):
    table = design.sensitivity(criterion, {"variance_sd": [500, 2000, 6000]}, data=lengths)
    print(type(criterion).__name__, table[["n", "success_rate"]].to_pandas().round(2), sep="\n")

limit = design.asymptotics()
print(f"\n5. The songs need k* = {limit.k_star({'variance': SD**2}):.2f}, and the paper reports about 0.7.")
print(f"   Within 1 and 2 prior SD, k* is at most {limit.k_star_bound(sd=1):.1f} and {limit.k_star_bound(sd=2):.1f}.")
