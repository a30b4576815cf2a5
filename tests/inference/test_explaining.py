"""Explanations: the formulas, every kind of network, and whether they are faithful."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import mer as package
from mer.data.provenance import Provenance
from mer.inference.explaining import absence, method
from mer.inference.explaining.concepts import BASIC, LEARNT, columns_of
from mer.inference.explaining.shapley import shapley
from mer.inference.weights import Member, join_models, save_model
from mer.nn.adapted import Adapted
from mer.nn.base import Batch, Network, Output
from mer.nn.cba import CBA
from mer.nn.compact import Compact
from mer.nn.descriptors import Descriptors
from mer.nn.enmi import ENMI
from mer.nn.heads.classifier import Classifier
from mer.nn.layers import Standardizer, full_mask
from mer.nn.probe import Probe
from mer.nn.sa_bilstm import SABiLSTM
from mer.paths import PACKAGED
from mer.targets import Ratings
from tests.inference.one_property import PROPERTIES, draw, play
from tests.nn.networks import CLASS, CLIP, CURVE, SONG, TINY, TINY_ENMI, ready
from tests.support import RATE, music

STORED = Path(__file__).parents[1] / "stored"
UNIT = ((0.0, 1.0),)
PROBE = {"encoders": [], "backbone": "test_resnet", "pretrained": False}


class OwnNet(Network):
    jobs = ("clip",)

    def __init__(self):
        super().__init__(RATE, {"sound": Descriptors(RATE, ["centroid", "onset_rate"])})
        self.scaler, self.head = Standardizer(2), torch.nn.Linear(2, 2)

    def prepare(self, train):
        self.scaler.fit(batch.inputs["sound"] for batch in train)

    def forward(self, inputs):
        return Output(self.head(self.scaler(inputs["sound"].values).mean(1)).sigmoid())


@pytest.fixture(autouse=True)
def few_orders(monkeypatch):
    monkeypatch.setattr(method, "_MOST_PAIRS", 1)


@pytest.fixture(scope="module")
def packaged():
    return package.load()


@pytest.fixture(scope="module")
def song():
    return np.concatenate([music(3, seed, level=0.05 * (1 + seed)) for seed in range(2)])


def saved(network, folder):
    save_model(folder, Member(network.eval(), Classifier()), Provenance())
    return package.load(folder, device="cpu", trust_code=True)


def assert_adds_up(model, audio):
    explanation, predicted = model.explain(audio, RATE), model.predict(audio, RATE).values
    assert list(explanation.reasons) == list(predicted)
    for name, reasons in explanation.reasons.items():
        assert reasons.value == pytest.approx(predicted[name], abs=1e-6)
        assert reasons.reference + sum(reasons.contributions.values()) == pytest.approx(
            reasons.value, abs=1e-9
        )
    return explanation


def test_shapley_values_are_those_of_the_definition():
    players, random = "abcde", np.random.default_rng(0)

    def exact(worth):
        return [
            sum(
                (worth({*others, own}) - worth({*others})) / (5 * math.comb(4, size))
                for size in range(5)
                for others in itertools.combinations(set(players) - {own}, size)
            )
            for own in players
        ]

    def game(order):
        terms = {frozenset(some): random.normal(size=2) for some in itertools.product(players, repeat=order)}
        return lambda present: sum((value for some, value in terms.items() if some <= present), np.ones(2))

    in_pairs, in_threes = game(2), game(3)
    np.testing.assert_allclose(shapley(in_pairs, players, 1), exact(in_pairs))
    np.testing.assert_allclose(shapley(in_threes, players, 2000), exact(in_threes), atol=0.05)
    np.testing.assert_allclose(shapley(in_threes, players, 1).sum(0), np.sum(exact(in_threes), 0))


def test_absent_values_are_a_ridge_regression_on_the_basic_concepts_that_are_present():
    random = np.random.default_rng(0)
    rows = random.normal(size=(50, 4)) @ random.normal(size=(4, 4))
    rows = (rows - rows.mean(0)) / rows.std(0)
    columns = columns_of(["onset_rate", "centroid", "roughness"], 4, False)
    known = absence.Statistics(columns, np.zeros(4), np.ones(4), rows)
    without = absence.Absence(known, known, {"onset_rate": 1.5, "centroid": -1.0, "roughness": 2.0})
    assert not without(set())[1].any()
    kept, added = without({"brightness"})
    alone, both = (
        Ridge(absence._PENALTY).fit(rows[:, given], rows).predict([np.array([1.5, -1.0])[given]])[0]
        for given in ([1], [0, 1])
    )
    assert kept.tolist() == [False, True, False, False]
    np.testing.assert_allclose(added, alone - kept * both, atol=1e-6)


def test_every_descriptor_has_a_concept_and_the_packaged_model_has_no_loudness(packaged):
    plain = Descriptors(RATE, ["all"]).columns
    concepts = {column.concept for column in columns_of(plain, len(plain), False)}
    assert LEARNT not in concepts and concepts > set(BASIC)
    levelled = {
        column.concept for column in columns_of(packaged.descriptors, len(packaged.descriptors), True)
    }
    assert levelled == concepts - {"loudness", "vibrato"}


@pytest.mark.parametrize(
    ("kind", "settings", "spec", "concepts", "from_average"),
    [
        (CBA, TINY, CLIP, {"loudness", "brightness", "timbre", LEARNT}, True),
        (CBA, TINY | {"finetune": True}, CLASS, {"loudness", "brightness", "timbre", LEARNT}, True),
        (CBA, TINY | {"standardize": False}, CLIP, {LEARNT}, False),
        (ENMI, TINY_ENMI, CURVE, {"loudness", "brightness", "timbre", LEARNT}, True),
        (SABiLSTM, {"finetune": True, "width": 8, "hidden": 8}, CLASS, {LEARNT}, False),
        (Probe, PROBE, CLIP, {*BASIC, LEARNT}, True),
        (Probe, PROBE | {"backbone_share": 0, "long_memory": True}, SONG, set(BASIC), True),
        (Compact, {"pretrained": False}, SONG, {*BASIC, LEARNT}, True),
        (Adapted, {}, CLIP, {"tempo", "mode", "dynamics", LEARNT}, True),
        (OwnNet, {}, CLIP, {"tempo", "brightness"}, True),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_every_kind_of_network_is_explained(tmp_path, song, kind, settings, spec, concepts, from_average):
    spec = replace(spec, scales=((1.0, 9.0),) * len(spec.targets))
    model = saved(ready(kind, settings, spec)[0], tmp_path)
    explanation = assert_adds_up(model, song)
    assert explanation.from_average == from_average
    assert ("cannot be traced" in str(explanation)) == (concepts == {LEARNT})
    # Else the remainder, which goes to the learnt features, could hide a fault.
    hearing = method.in_torch(model._torch)([song])
    np.testing.assert_allclose(hearing.with_only(hearing.concepts), hearing.answer, atol=1e-4)
    for reasons in explanation.reasons.values():
        assert concepts <= reasons.contributions.keys()
        assert [passage[:2] for passage in reasons.passages] == [(0, 2), (2, 4), (4, 6)]
    assert explanation.to_frame(passages=True)["effect"].any()


@pytest.mark.parametrize("run", sorted(STORED.glob("v*/*")), ids=lambda run: f"{run.parent.name}/{run.name}")
def test_stored_runs_are_explained(run, song):
    assert all(own.passages for own in assert_adds_up(package.load(run, device="cpu"), song).reasons.values())


def test_a_backbone_that_runs_in_every_step_sees_each_image_once(song, tmp_path):
    network = ready(ENMI, TINY_ENMI | {"finetune": True}, replace(CURVE, scales=UNIT * 2))[0]
    model, seen = saved(network, tmp_path), []
    backbone = model._torch.members[0].network.backbone
    backbone.register_forward_hook(lambda _, images, maps: seen.append(len(maps)))
    found = model.explain(song, RATE).prediction
    # Twelve steps, and the same again at half the level.
    assert sum(seen) <= 24
    assert "columns" not in vars(backbone)
    assert found.values == pytest.approx(model.predict(song, RATE).values, abs=1e-6)


def test_the_folds_of_a_run_are_explained_as_the_mean_of_their_explanations(song, tmp_path):
    network, parts, frames = ready(OwnNet, {}, replace(CLIP, scales=UNIT * 2))[0], [], []
    for fold in "ab":
        network.scaler.mean += 1
        frames.append(saved(network, tmp_path / fold).explain(song, RATE).to_frame())
        parts.append(tmp_path / fold)
    join_models(tmp_path, parts)
    frames.append(assert_adds_up(package.load(tmp_path, device="cpu", trust_code=True), song).to_frame())
    a, b, both = (own.sort_values(["target", "concept"])["contribution"].to_numpy() for own in frames)
    assert abs(a - b).max() > 0.01
    np.testing.assert_allclose(both, (a + b) / 2, atol=1e-6)


def test_the_packaged_model_is_explained_alike_in_its_graphs_and_in_torch(packaged, song, tmp_path):
    for path in [PACKAGED / "model.json", *PACKAGED.glob("*.safetensors")]:
        (tmp_path / path.name).symlink_to(path)
    found, expected = assert_adds_up(packaged, song), package.load(tmp_path, device="cpu").explain(song, RATE)
    assert found.words == expected.words
    other = packaged.explain(play(0), RATE)
    for name, reasons in found.reasons.items():
        # The graphs limit outliers after a concept is taken out, and torch before.
        assert reasons.contributions == pytest.approx(expected.reasons[name].contributions, abs=5e-3)
        np.testing.assert_allclose(reasons.passages, expected.reasons[name].passages, atol=2e-3)
        assert reasons.reference == pytest.approx(other.reasons[name].reference, abs=1e-4)


def test_another_thread_predicts_as_ever_while_concepts_are_taken_out(song):
    engine = package.load(STORED / "v2" / "cba", device="cpu")._torch
    hearing, expected = method.in_torch(engine)([song]), engine.run(song)
    answer = hearing._answer
    with ThreadPoolExecutor(1) as thread:
        hearing._answer = lambda inputs: (answer(inputs)[0], thread.submit(engine.run, song).result())
        own, meanwhile = hearing._with_only((), hearing._inputs)
    assert abs(own - expected).max() > 0.01
    np.testing.assert_allclose(meanwhile, expected)


@pytest.fixture(scope="module", params=["adapt", "cba"])
def learner(request, tmp_path_factory):
    """A model whose every rating is one property of generated music. The packaged features have no loudness."""
    torch.manual_seed(0)
    adapts = request.param == "adapt"
    targets = tuple(name for name in PROPERTIES if name != "loudness" or not adapts)
    network = Adapted() if adapts else CBA(None, layers=0, descriptor_width=32, sample_rate=RATE)
    network.build(Ratings(RATE, targets, UNIT * len(targets)))
    items = torch.arange(72)
    audio = torch.tensor(np.array([play(seed, **draw(seed)) for seed in range(72)]), dtype=torch.float32)
    with torch.no_grad():
        inputs = {name: full_mask(feature(audio)) for name, feature in network.features.items()}
    labels = torch.tensor([[draw(seed)[name] for name in targets] for seed in range(72)], dtype=torch.float32)
    network.prepare([Batch(inputs, labels, items, items)])
    if not adapts:
        optimizer = torch.optim.Adam(network.parameters(), 0.01)
        for _ in range(150):
            optimizer.zero_grad()
            (network(inputs).values - labels).abs().mean().backward()
            optimizer.step()
    return saved(network, tmp_path_factory.mktemp("learner"))


def test_the_property_that_the_labels_depend_on_comes_first(learner):
    ends = {
        "tempo": ("slow tempo", "fast tempo"),
        "mode": ("minor mode", "major mode"),
        "brightness": ("dark sound", "bright sound"),
        "loudness": ("low loudness", "high loudness"),
    }
    for name, end in itertools.product(learner.spec.names, (0, 1)):
        explanation = learner.explain(play(1001, **{name: end}), RATE)
        concept, contribution = next(iter(explanation.reasons[name].contributions.items()))
        assert (concept, contribution > 0, explanation.words[name]) == (name, end, ends[name][end])


def test_an_adapted_model_is_measured_from_its_own_training_music(tmp_path):
    """Its ratings start from the packaged model's, which has another average."""
    network, clips = Adapted(), np.array([play(seed, tempo=seed / 40) for seed in range(8)], np.float32)
    network.build(Ratings(RATE, ("arousal",), UNIT))
    inputs, items = (
        {"packaged": full_mask(network.features["packaged"](torch.tensor(clips)))},
        torch.arange(8),
    )
    network.prepare([Batch(inputs, torch.linspace(0.3, 0.5, 8)[:, None], items, items)])
    assert saved(network, tmp_path).explain(clips[0], RATE).reasons["arousal"].reference == pytest.approx(
        0.4, abs=0.03
    )


def assert_passages_are_faithful(model, audio, name, lead=0):
    """The audio has its odd part from second 6 to 9, after `lead` seconds of silence."""
    audio = np.pad(audio, (lead * RATE, 0))
    reasons = model.explain(audio, RATE).reasons[name]
    rests = (np.delete(audio, slice(int(a * RATE), int(b * RATE))) for a, b, _ in reasons.passages)
    moved = np.array([reasons.value - model.predict(rest, RATE).values[name] for rest in rests])
    named = np.argmax([abs(passage.effect) for passage in reasons.passages])
    assert reasons.passages[named].start == 6 + lead
    assert abs(moved[named]) > 1.5 * abs(np.delete(moved, named)).max()
    assert reasons.passages[named].effect == pytest.approx(moved[named], rel=0.5)


def with_odd_part(usual, odd):
    return np.concatenate(
        [play(seed, **(odd if seed == 24 else usual))[: 3 * RATE] for seed in range(0, 60, 12)]
    )


def test_cutting_the_named_passage_from_the_audio_moves_the_rating_most(learner):
    assert_passages_are_faithful(
        learner, with_odd_part({"brightness": 0.1}, {"brightness": 1}), "brightness", 3
    )


def test_the_same_holds_for_the_packaged_model(packaged):
    calm, lively = {"tempo": 0, "brightness": 0, "loudness": 0}, {"tempo": 1, "brightness": 1, "loudness": 1}
    assert_passages_are_faithful(packaged, with_odd_part(calm, lively), "arousal")
