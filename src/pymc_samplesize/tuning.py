"""The thresholds that steer answers, each with its reason. Those that only set speed or memory stay in their files."""

# Choosing an engine. Roughness is a posterior's distance from its Laplace approximation.
LEAN_ROUGHNESS = 0.2  # Below this, 16 points gave the mean of u² to about 0.3% on the benchmark models.
QUICK_ROUGHNESS = 0.36  # The same for 32 points.
MANY_ROUGHNESS = 0.9  # The same for 128 points and many parameters, whose weights are always uneven.
MIXED_UNEVENNESS = 0.03  # Squared roughness over points, once latent values are integrated out. It scales the bias.
MIXED_NOISE = 0.12  # Of one fit's u². More points cost less than the further studies that more noise would need.
MOST_HYPERPARAMETERS = 24  # Their curvature takes half their number squared of integrals, so beyond this chains win.
MOST_LEAN_PARAMETERS = 6  # 16 points hold 8 directions, too few to span more.
MOST_DENSE_PARAMETERS = 1000  # Dense Hessians cost too much beyond this.
MOST_DIFFERENCED = 12  # Parameters. A Hessian by differences takes their number squared of evaluations.
LEAST_PASSING = 0.75  # If more fits fail, their fallback is the real engine, and might as well be chosen.
LEAST_PASSING_MIXED = 0.93  # Each failure goes to long chains, so more than a few would undo the gain.
MOST_MIXING = 0.2  # A chain must be five autocorrelation times long for its halves to show its noise.
LEAST_CHAIN_ESS = 30  # With fewer, the bias of a variance is no longer of first order.

# Single fits. These are loose, as a sample that missed a tail looks good, and to prefer it would bias u² down.
LEAST_ESS = 160  # Keeps the noise of one variance near 10%.
LEAST_RIDGE_ESS = 5  # Of the 64 points across a ridge. Their noise is shared along it, so few will do.
MOST_MIXED_NOISE = 0.35  # Beyond this one stray weight rules a fit of few points, whose halves then understate it.
MOST_PARETO_K = 0.7  # Above this, importance sampling converges too slowly to trust (Vehtari and others).
NEGLIGIBLE_MODE = 25.0  # A mode this far below the best, in log evidence, cannot matter however far off.
QUADRATURE_TOLERANCE = 0.025  # Of the log density, over the root of the units. It moves a scale by about 0.1 SD.
ROUGH_QUADRATURE_TOLERANCE = 0.2  # The same while a posterior is only being sought, as the weights mend up to an SD.
NEWTON_REMAINDER = 0.03  # For each latent value. One more step leaves about its square, which the weights mend.
R_HAT_DRAWS = 80  # R-hat may exceed 1 by this over the draws, as its own noise falls with them.
LEAST_ACCEPTANCE = 0.4  # Half of what the step size aims for: below it, a chain is stuck.
MOST_DIVERGING = 0.05  # Fixed paths diverge now and then at no cost, and often only in a funnel.
MOST_NUTS_R_HAT = 1.05  # Two chains cannot reliably show less.
LEAST_NUTS_ESS = 100  # Below this, R-hat itself is unreliable.
MOST_NUTS_DIVERGING = 0.02  # NUTS adapts its paths, so it should diverge less.
DRAWS_IN_A_TAIL = 12  # A count of fewer is 30% off, and the fit's smooth marginal does better.

# Checks on many fits. One fails only where the fault is both sure and large enough to matter.
SURE = 4.5  # Standard errors. A search makes dozens of checks, and a false alarm costs a slower engine.
MODE_TOLERANCE = 0.03  # Of u², in any one study. Smaller modes move the mean of u² by far less.
CALIBRATION_TOLERANCE = 0.08  # Of squared error over u², which skewed posteriors move by a few percent.
RANK_TOLERANCE = 0.03  # Of the mean rank. That is a shift of a tenth of a posterior SD.
MOST_DOUBTFUL = 0.02  # The share of studies that may fail every engine, as they move n by about as much.
CLEAR_OF_ZERO = 4.0  # A denominator fewer posterior SDs from 0 leaves a ratio no variance to speak of.

# The witnesses, in the log of the shortfall, which is about the relative change in n.
WITNESS_LEVEL = 0.9995  # One-sided. A false alarm costs a search that is many times as slow.
USUAL_BIAS = 0.01  # The SD of the shortcuts' bias over the test models. It bounds the doubt where a witness is noisy.
MOST_CORRECTED = 0.05  # A larger bias may change with n, so the shortcut is dropped and not corrected for.
MOST_UNCORRECTED = 0.015  # The same for calls that are not searches, and so correct nothing.
NOISE_MISSED = 0.1  # Short chains see about 90% of their own noise, and no engine is known to see less.
DEEPEST = 1e-13  # Quantiles are kept to 1e-9, and go on as a Normal's. That holds only a little further.
DEEPEST_FOR_CHAINS = 5e-4  # Long chains have no draws in a smaller tail.

# Short forms of large studies.
THINNED_ROWS = 2048  # The two halves of a thinned study then give u² to about 3%.
LEAST_EVENTS = 60  # A sample with fewer rows that inform the target gives its information no better than to 13%.
LEAST_ADJUSTMENT = 0.1  # A weight must shrink to 0 where a sample lacks some kind of event altogether.
MOST_DISTINCT_ROWS = 4096  # Tallies of more rows than this are taken in a sample of them.
SETTLED_ROWS = 2**12  # Larger studies may share a pool of covariate tables, as fresh ones for each take too long.
POOL_ERROR = 0.003  # A pool has enough tables for their luck to move u² by less than this, if time allows.
MOST_DRAWN_ROWS = 2**25  # A larger table of covariates would not fit in memory.
LARGEST_BUILT = 2**18  # A larger model is slow to build, so a search reuses these rows if they have settled.
MOST_PARAMETERS = 60_000  # 10,000 groups with five effects each, which with their true values fit in 2 GB.
MOST_GROUPED_ROWS = 10**6  # Groups that grow are simulated and fitted row by row.
MOST_BUILT = 2**24  # A model with more rows would not fit in memory.

# Values that are not seen.
MOST_NODES = 256  # Evaluations of one row's likelihood. With more, Markov chains over those values are as quick.
MISSING_NODES = 15  # For each missing predictor of a row whose likelihood is not Gaussian in it.
MISSING_TOLERANCE = 0.003  # Of a row's log likelihood, against a finer rule. It moves the information by about 1%.

COPULA_TOLERANCE = 0.03  # Of the kurtosis of the prior's scores. It moves an information gain by about 0.01 nats.

# The screen, and the search.
RARE_DRIFT = 0.2  # Where the mean score is further from 0, the rows held too few events to measure it.
HEAVY_TAIL = 10.0  # v grows this much over four decades of tail probability where its tail index is 4.
TAIL_WITHOUT_VARIANCE = 70  # At an index of 2 it grows 100-fold. This allows for its noise.
FAR_PAST_MAX_N = 10  # A prediction this many times max_n needs no fits to confirm it.
FAR_BELOW_FLOOR = 2  # Where an endless study is predicted to fall this many times short, a few fits confirm it.
MOST_BROKEN = 1e-3  # Rarer true values that overflow are met, if at all, when a study is simulated.
ROUGH_RTOL = 0.05  # Enough to tell which of several criteria may bind.
NEIGHBOUR = 1.3  # Far enough for the slope to show through noise, and near enough to be straight.
NEAR = 0.06  # Within this share of a fitted size, an error of 10% in the slope moves n by 0.6%.
SMALL_N = 12  # Up to here the curve bends from one size to the next, so both neighbours are fitted.
SURE_SIDE = 3  # A size is taken to fail, or to pass, once its level is this many standard errors from 1.
LEAST_ERROR = 3e-4  # Of n, from interpolation. It keeps a noiseless search from chasing the last row of a million.
LEAST_ATOM = 0.012  # Where two studies have the same data this often, the chance of success is a sawtooth in n.
MANY_FAILURES = 0.05  # A search fits thousands of studies, so this share of them in Markov chains would rule its time.
LEAST_SHARE = 0.01  # Of the largest. A candidate with less is not worth the trouble of using it.
VAGUE_RATIO = 4.0  # A design prior is called vague where it needs this many times the rows of its typical values.
