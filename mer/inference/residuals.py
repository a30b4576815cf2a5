"""A model's intervals from the validation predictions that its run folder keeps."""

from collections.abc import Sequence
from pathlib import Path

from mer.files import read_json
from mer.messages import MerError
from mer.targets import Spec, read_spec
from mer.targets.intervals import Intervals


def intervals_of_runs(spec: Spec, models: Sequence[Path]) -> Intervals:
    """For the model that is the mean of the `models`; none if no run folder around them has the table."""
    runs = [model.resolve().parent for model in models if model.resolve().name == "model"]
    runs = [run for run in runs if (run / "validation.csv").is_file()]
    if not (spec.has_intervals and runs):
        return Intervals()
    from mer.tables import read_table

    try:
        specs = (read_spec(read_json(run / "details.json")["spec"]) for run in runs)
        return Intervals.fit(*zip(specs, (read_table(run / "validation.csv") for run in runs), strict=True))
    except (MerError, OSError, KeyError, TypeError, ValueError):
        # The model is whole without its run's tables.
        return Intervals()
