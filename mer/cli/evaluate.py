"""`mer evaluate`."""

from contextlib import suppress
from typing import Any

from mer.cli.imports import may_import
from mer.cli.options import Parser


def scale(text: str) -> tuple[float, float]:
    low, high = map(float, text.strip("[]() ").split(","))
    if not low < high:
        raise ValueError(text)
    return low, high


def mapping(text: str) -> dict[str, Any]:
    import yaml

    with suppress(yaml.YAMLError):
        if isinstance(value := yaml.safe_load(text), dict):
            return value
    raise ValueError(text)


def run(command: str, arguments: list[str]) -> int:
    import yaml

    parser = Parser(
        command, "Score a saved or the packaged model on a data set, leaving out clips that it has seen."
    )
    parser.add_model()
    parser.add_argument(
        "--model_scale", type=scale, help="the bounds of the model's ratings, if training stated none"
    )
    parser.add_argument("--run_dir", help="by default a new folder under runs/")
    parser.add_argument("--data.source", default="table", help="as for mer fit")
    parser.add_argument("--data.root", help="the data set's folder, or the table's file")
    parser.add_argument(
        "--data.targets", type=yaml.safe_load, help="by default those of the model's that the data has"
    )
    parser.add_argument("--data.scale", type=scale, help='the ratings\' bounds, such as "[1,9]"')
    parser.add_argument(
        "--data.split", help="whose test part is scored, or `all`; by default the given one, or all"
    )
    parser.add_argument("--data.group", help="the column that intervals resample")
    parser.add_argument("--data.skip_missing", type=yaml.safe_load, choices=[True, False], default=False)
    parser.add_argument("--data.labels", choices=["corrected", "published"], default="corrected")
    parser.add_argument(
        "--data.columns", type=mapping, help='which column plays each role, such as "{file: Stimulus}"'
    )
    parser.add_argument("--data.audio", help="the folder under which the audio lies, at any depth")
    parser.add_argument("--data.metadata", help="a second table, joined by the clips' names")
    parser.add_argument("--data.rater", help="the one rater to score against, in place of the mean")
    options = vars(parser.parse_args(arguments))
    data: dict[str, Any] = {
        key.removeprefix("data."): value for key, value in options.items() if key.startswith("data.")
    }
    if data["targets"] is not None:
        data["targets"] = [
            str(name)
            for name in (data["targets"] if isinstance(data["targets"], list) else [data["targets"]])
        ]

    with may_import("torch"):
        from mer.allocator import reuse_freed_memory
        from mer.inference.model import Model
        from mer.runs.evaluation import evaluate

        reuse_freed_memory()
        model = Model(options["model"], options["device"], options["trust_code"])
    name = options["model"] or "packaged"
    print(evaluate(model, name, options["model_scale"], data, options["run_dir"]).summary())
    return 0
