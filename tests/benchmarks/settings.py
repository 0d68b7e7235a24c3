"""What one run of the benchmark covers, and how much work each model gets."""

from dataclasses import dataclass, replace

HIERARCHICAL = {"cluster"}


@dataclass(frozen=True)
class Case:
    """A reference model at one size, with its known answers and the work to give it."""

    model: str
    n: int
    u2_mean: float
    u2_sd: float
    eps: float
    datasets: int = 8192
    nutpie_datasets: int = 10
    pymc_datasets: int = 3
    rtol: float = 0.01
    rival_loop: int = 100

    @property
    def label(self):
        return f"{self.model}, n = {self.n:,}"


@dataclass(frozen=True)
class Settings:
    answers: list[tuple]
    seed: int
    cold_nutpie: bool
    smoke: bool

    def cases(self):
        for answer in self.answers:
            case = Case(*answer)
            if case.model in HIERARCHICAL:
                case = replace(case, datasets=1024, rtol=0.02, rival_loop=300)
            if self.smoke:
                case = replace(case, datasets=128, nutpie_datasets=1, pymc_datasets=1, rtol=0.1)
            yield case
