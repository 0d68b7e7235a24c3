"""Whether other criteria cost more than VPVC."""

from isolation import in_fresh_process
from tables import duration, table


def report(settings):
    found = {
        model: in_fresh_process("simulated_designs.criteria", model=model, eps=eps, seed=settings.seed)
        for model, eps in (("logistic", 0.18), ("robust", 0.18))
    }
    yield table(
        "Criteria",
        "A search to 1% after compiling, the data sets that it fitted, and its time for each of them over VPVC's.",
        [
            {"Criterion": name} | {model: _cell(*each[name], *each["VPVC"]) for model, each in found.items()}
            for name in found["logistic"]
        ],
    )


def _cell(seconds, datasets, vpvc_seconds, vpvc_datasets):
    return f"{duration(seconds)}, {datasets:,}, {seconds / datasets / (vpvc_seconds / vpvc_datasets):.2f}"
