"""`mer export`."""

from pathlib import Path

from mer.cli.imports import may_import
from mer.cli.options import Parser
from mer.files import refuse_to_replace
from mer.messages import MerError
from mer.paths import PACKAGED


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(command, "Write a model as ONNX, from a mono waveform of any length to its output.")
    parser.add_argument("run", metavar="RUN", help="a run's folder, or `packaged`")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE.onnx",
        help="by default the run keeps it, for `mer predict`",
    )
    parser.add_overwrite()
    parser.add_trust()
    options = parser.parse_args(arguments)
    if options.output:
        refuse_to_replace(options.output, options.overwrite)

    from mer.inference.card import Card, find_model

    folder = find_model(options.run)

    with may_import("torch"):
        from mer.inference.export import export
        from mer.inference.keeping import keep

    if options.output:
        gap = export(folder, options.output, options.trust_code)
        done = f"{options.output} takes (1, samples) at {Card.read(folder).spec.sample_rate} Hz, and is"
    elif folder.is_relative_to(PACKAGED):
        raise MerError("The packaged model has its graphs already. To get one file, give --output FILE.onnx.")
    else:
        gap, done = keep(folder, options.trust_code), f"{folder} keeps its graphs for `mer predict`. They are"
    print(f"{done} within {gap:.1g} of the scale from torch.")
    return 0
