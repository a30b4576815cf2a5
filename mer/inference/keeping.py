"""Writing the graphs that a model's folder keeps for `mer predict`."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from torch import Tensor, nn

from mer.files import write_json
from mer.inference import export
from mer.inference.blockwise import Rest
from mer.inference.blueprint import BLUEPRINT, FORM, fits_blueprint, form
from mer.inference.card import Card
from mer.inference.checksums import write_checksums
from mer.inference.engine import TorchEngine
from mer.inference.filling import add_members, empty, fill, tensors_of
from mer.inference.kept import (
    ADAPTED,
    ADAPTED_CLASS,
    GRAPH,
    HEAD,
    KeptEngine,
    drop_graphs,
    graph_files,
    open_adapted,
    piece_name,
)
from mer.inference.packaged import REGRESSION, STEPS
from mer.inference.recurrent import replace_recurrent
from mer.inference.runtime import INPUT, OUTPUT
from mer.nn.layers import full_mask
from mer.nn.past import Carrying
from mer.paths import PACKAGED


def keep(folder: Path, trust_code: bool = False) -> float:
    """Keep any model's graphs if they agree with torch, and return the largest gap, as a share of the scale."""
    card = export.exportable_card(folder)
    engine = TorchEngine(folder, card, trust_code)
    if card.class_path == ADAPTED_CLASS:
        return _keep_adapted(folder, card, engine)
    with _scratch(folder) as scratch, export.explaining_failure(card):
        probes = export.probes(card.spec, trimmed=True)
        expected = [engine.run(audio) for audio in probes]
        rest = _taken_apart(engine)
        if fits_blueprint(card):
            graphs = {name: onnx.load(BLUEPRINT / name) for name in _modules(rest)}
            add_members(graphs[GRAPH], tensors_of(rest), len(engine.members))
        else:
            graphs = _trace(rest, card)
        for name, module in _modules(rest).items():
            fill(graphs[name], tensors_of(module))
            export.simplify(graphs[name], scratch / name)
        gap = export.check(map(KeptEngine(scratch).run, ([audio] for audio in probes)), expected, card)
        _put_in_place(scratch, folder, _modules(rest))
    return gap


def write_blueprint(folder: Path) -> None:
    """Make the shipped blueprint from a model of the recipe `cba`."""
    card = Card.read(folder)
    for name, graph in _trace(_taken_apart(TorchEngine(folder, card, False)), card).items():
        onnx.save(graph, BLUEPRINT / name)
    write_json(FORM, form(card))


def _taken_apart(engine: TorchEngine) -> Rest:
    replace_recurrent(engine)
    return Rest(engine)


def _modules(rest: Rest) -> dict[str, nn.Module]:
    """The module behind each file. `GRAPH` comes last, since a folder that has it is taken to have all."""
    return {piece_name(name): piece.module for name, piece in rest.pieces.items()} | {GRAPH: rest}


def _trace(rest: Rest, card: Card) -> dict[str, onnx.ModelProto]:
    """Each file's graph without the tensors of its module."""
    graphs, examples, axes = {}, {INPUT: export.example(card.spec)}, {INPUT: {1: "samples"}}
    for name, (module, blocks) in rest.pieces.items():
        given, outputs, free = {INPUT: examples[INPUT]}, [OUTPUT], [axes[INPUT]]
        if isinstance(module, Carrying):
            given["past"], outputs, free = module.start(), [OUTPUT, "next_past"], [axes[INPUT], {}]
        graph = export.as_graph(module, given, outputs, tuple(free), fold=False)
        onnx.helper.set_model_props(graph, {"blocks": json.dumps(blocks)})
        graphs[piece_name(name)] = graph
        output = module(*given.values())
        examples[name] = output[0] if isinstance(module, Carrying) else output
        axes[name] = {blocks.axis: f"{name}_frames"}
    given, free = {name: examples[name] for name in rest.inputs}, [axes[name] for name in rest.inputs]
    graphs[GRAPH] = export.as_graph(rest, given, [OUTPUT], (tuple(free),), fold=False)
    for name, module in _modules(rest).items():
        empty(graphs[name], tensors_of(module))
    return graphs


def _keep_adapted(folder: Path, card: Card, engine: TorchEngine) -> float:
    """Only its head is traced, since the packaged model's graphs exist."""
    with _scratch(folder) as scratch, export.explaining_failure(card):
        (graphs := scratch / ADAPTED).mkdir()
        example = {"features": engine.features["packaged"](export.example(card.spec))}
        onnx.save(export.as_graph(_Head(engine), example, [OUTPUT], ({1: "steps"},)), graphs / HEAD)
        for name in (STEPS, REGRESSION):
            shutil.copyfile(PACKAGED / name, graphs / name)
        # This fails if the model's features are another release's.
        probe = export.probes(card.spec, trimmed=False)[-1]
        gap = export.check([open_adapted(graphs)([probe])], [engine.run(probe)], card)
        _put_in_place(scratch, folder, [ADAPTED])
    return gap


def _put_in_place(scratch: Path, folder: Path, names: Iterable[str]) -> None:
    drop_graphs(folder)
    for name in names:
        (scratch / name).replace(folder / name)
    write_checksums(folder, [*graph_files(folder), *folder.glob("[!.]*.safetensors")])


class _Head(nn.Module):
    def __init__(self, engine: TorchEngine) -> None:
        super().__init__()
        self.engine = engine

    def forward(self, features: Tensor) -> Tensor:
        return self.engine.answer({"packaged": full_mask(features)})


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        yield Path(scratch)
