"""`mer export`."""

from pathlib import Path

from mer.cli.options import Parser
from mer.files import refuse_to_replace


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(command, "Write a model as ONNX, from a mono waveform of any length to its output.")
    parser.add_argument("run", metavar="RUN", help="a run's folder, or `packaged`")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.onnx")
    parser.add_overwrite()
    parser.add_trust()
    options = parser.parse_args(arguments)
    refuse_to_replace(options.output, options.overwrite)

    from mer.inference.card import Card, find_model

    folder = find_model(options.run)

    from mer.inference.export import export

    gap = export(folder, options.output, options.trust_code)
    rate = Card.read(folder).spec.sample_rate
    print(
        f"{options.output} takes (1, samples) at {rate} Hz, and is within {gap:.1g} of the scale from torch."
    )
    return 0
