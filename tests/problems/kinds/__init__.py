"""Each kind is a function from a random generator to a `Draft`. Its docstring gives the mathematics of its answer."""

from problems.kinds import counts, large, linear, times, unknown_sd

KINDS = [
    linear.known_sd,
    linear.dropout,
    linear.random_covariate,
    linear.rare_exposure,
    linear.trend,
    linear.function_of_n,
    linear.random_intercepts,
    linear.crossed,
    linear.collected_rows,
    linear.fixed_reference,
    unknown_sd.t_test,
    unknown_sd.conjugate_normal,
    unknown_sd.spread,
    counts.proportion,
    counts.rare_proportion,
    counts.two_proportions,
    counts.poisson,
    counts.collected_counts,
    counts.two_rates,
    times.waiting_times,
    times.censored,
    times.staggered_entry,
    times.rare_deaths,
    large.robust_regression,
    large.generalised_linear,
    large.prior_with_a_parent,
]
