"""What one run of the benchmark covers, and how much work each model gets."""

from dataclasses import dataclass, replace

HIERARCHICAL = {"cluster", "many_clusters"}


@dataclass(frozen=True)
class Case:
    """A model at one size, with any known answers and the work to give it."""

    model: str
    n: int
    u2_mean: float | None
    u2_sd: float | None
    eps: float
    datasets: int = 8192
    nutpie_datasets: int = 10
    rtol: float = 0.01

    @property
    def label(self):
        return f"{self.model}, n = {self.n:,}"


@dataclass(frozen=True)
class Settings:
    answers: list[tuple]
    seed: int
    cold_nutpie: bool
    smoke: bool
    confseq: str | None
    models: list[str]

    def reference_cases(self):
        return [case for case in self.cases() if case.u2_mean]

    def cases(self):
        for answer in self.answers:
            case = Case(*answer)
            if case.model in HIERARCHICAL:
                case = replace(case, datasets=1024, rtol=0.02)
            if self.smoke:
                case = replace(case, datasets=128, nutpie_datasets=1, rtol=0.1)
            yield case
