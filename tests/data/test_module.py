import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer

from mer.data.batches import ShuffledLoader, window_starts
from mer.data.manifest import PARTS
from mer.data.module import EmotionData
from mer.messages import MerError, WindowTooLong
from mer.nn.enmi import ENMI
from mer.spec import Spec
from mer.tasks import CurveTask
from tests.support import RATE, encode, music, write_wav


def network(**settings):
    defaults = {"descriptors": ("loudness",), "image": "none", "width": 16, "heads": 2, "sample_rate": RATE}
    return ENMI(**defaults | settings)


def opened(root, job, net=None, folds=None, **options):
    module = EmotionData(root=str(root), **options)
    module.open(job, RATE, folds)
    module.attach(net or network(), torch.device("cpu"))
    return module


@pytest.fixture(scope="module")
def jumps(tmp_path_factory):
    """Songs that turn loud at exactly 10 s, with labels that rise from the half second after."""
    folder, rows = tmp_path_factory.mktemp("jumps"), []
    for song in range(5):
        noise = np.random.default_rng(song).normal(0, 1, 14 * RATE)
        write_wav(folder / f"{song}.wav", noise * np.where(np.arange(len(noise)) < 10 * RATE, 0.002, 0.2))
        rows += [
            {"file": f"{song}.wav", "time": t, "valence": song, "arousal": int(t > 10)}
            for t in np.arange(3, 14.5, 0.5)
        ]
    pd.DataFrame(rows).to_csv(folder / "curves.csv", index=False)
    return folder / "curves.csv"


@pytest.mark.parametrize("name", ["descriptors", "image"])
def test_a_label_goes_with_the_half_second_that_ends_at_its_time(jumps, name):
    net = network(image="segment", backbone="test_resnet", pretrained=False, image_size=32)
    module = opened(jumps, "curve", net)
    (batch,) = module.loader(module.examples("train"))
    moved = batch.inputs[name].values.diff(dim=1).abs().sum(-1).argmax(1) + 1
    risen = (batch.target[..., 1] == 1).int().argmax(1)
    assert moved.tolist() == risen.tolist() == [20] * len(risen)
    assert batch.target[:, :5].isnan().all()


def test_copies_are_of_training_songs_and_their_labels_follow_the_stretch(jumps):
    module = opened(jumps, "curve", augment=("noise", "stretch"))
    assert len(module.examples("val")) == len(module.split.val)
    copies = module.whole((*module.split.train, *module.split.val, *module.split.test), augmented=True)
    assert len(copies) == 5 + 2 * len(module.split.train)
    (batch,) = module.loader(copies)
    loud = (batch.inputs["descriptors"].values[..., 0] > -30).int().argmax(1)
    risen = (batch.target[..., 1] > 0).int().argmax(1)
    assert (loud - risen).abs().max() <= 1
    assert len(set(risen.tolist())) > 1


@pytest.mark.parametrize("horizon_audio", [False, True])
def test_no_label_of_the_horizon_reaches_a_forecasts_input(data, horizon_audio):
    module = opened(data / "curves.csv", "forecast", context=2, horizon=3, horizon_audio=horizon_audio)
    examples = module.examples("test")
    for item in range(len(examples)):
        (before,) = examples.batches([np.array([item])])
        future = examples.labels.row(examples.rows[item])[examples.first[item] + 2 :]
        future += 1
        (after,) = examples.batches([np.array([item])])
        assert not torch.equal(before.target.nan_to_num(), after.target.nan_to_num())
        assert all(
            torch.equal(before.inputs[name].values, after.inputs[name].values) for name in before.inputs
        )
        assert before.inputs["descriptors"].values.shape[1] == 2 + 3 * horizon_audio


def test_no_window_crosses_a_song(jumps):
    module = opened(jumps, "forecast", context=3, horizon=6, batch_size=7)
    for batch in module.loader(module.examples("train")):
        for song in torch.cat([batch.inputs["past"].values, batch.target], 1)[..., 0]:
            assert len(song[song.isfinite()].unique()) == 1


@pytest.mark.parametrize("seed", range(40))
def test_window_starts_match_the_obvious_loop(seed):
    random = np.random.default_rng(seed)
    steps, context, horizon = random.integers(1, [30, 7, 7])
    curve = np.where(random.random((steps, 2)) < 0.15, np.nan, 1)
    expected = [
        start
        for start in range(steps - context)
        if np.isfinite(curve[start : start + context]).all()
        and np.isfinite(curve[start + context :][:horizon]).any()
    ]
    assert window_starts(curve, Spec("forecast", 1, context=context, horizon=horizon), 1).tolist() == expected
    starts = window_starts(curve, Spec("curve", 1, context=context), random.integers(1, context + 1))
    assert {s + i for s in starts for i in range(context)} >= set(np.flatnonzero(np.isfinite(curve).any(1)))


def test_a_window_too_long_for_the_songs_says_so(data):
    with pytest.raises(WindowTooLong, match="need 62 labels in a row"):
        opened(data / "curves.csv", "forecast", context=60, horizon=2)


@pytest.mark.parametrize("bucket", [False, True])
def test_an_epoch_holds_each_item_once_in_an_order_of_its_own(data, bucket):
    examples = opened(data / "clips.csv", "clip").examples("train")
    orders = [
        [i for b in ShuffledLoader(examples, 4, 0, lambda e=e: e, bucket) for i in b.item.tolist()]
        for e in (0, 0, 1)
    ]
    assert sorted(orders[0]) == list(range(len(examples)))
    assert orders[0] == orders[1] != orders[2]


def test_a_tables_scale_comes_from_its_training_rows(data):
    module = opened(data / "clips.csv", "clip")
    ratings = np.array([clip.ratings for clip in module.split.train])
    assert module.spec.scales == tuple(zip(ratings.min(0), ratings.max(0), strict=True))


@pytest.fixture
def twinned(tmp_path):
    rows = [
        {"file": write_wav(tmp_path / f"{i}.wav", music(6, i)).name, "valence": i, "arousal": i % 4}
        for i in range(9)
    ]
    shutil.copy(tmp_path / "0.wav", tmp_path / "copy.wav")
    encode(tmp_path / "again.mp3", music(6, 1), RATE, "libmp3lame")
    rows += [{"file": name, "valence": 1, "arousal": 1} for name in ("copy.wav", "again.mp3")]
    return tmp_path / "clips.csv", pd.DataFrame(rows)


def test_the_same_audio_under_two_names_stays_on_one_side(twinned):
    path, rows = twinned
    rows.to_csv(path, index=False)
    module = opened(path, "clip", folds=4)
    for split in module.splits:
        side = {clip.id: part for part in PARTS for clip in getattr(split, part)}
        assert (side["0.wav"], side["1.wav"]) == (side["copy.wav"], side["again.mp3"])
    assert "0.wav = copy.wav" in module.notes[0]


def test_a_given_split_loses_the_training_copy_of_a_test_clip(twinned):
    path, rows = twinned
    rows.assign(split=["train"] * 7 + ["val"] * 2 + ["test"] * 2).to_csv(path, index=False)
    module = opened(path, "clip")
    assert [clip.id for clip in module.split.train] == [f"{i}.wav" for i in range(2, 7)]
    assert "1.wav = again.mp3" in module.notes[0]


def test_missing_and_silent_audio_is_named_with_its_row_unless_skipped(twinned):
    path, rows = twinned
    rows.to_csv(path, index=False)
    (path.parent / "3.wav").unlink()
    write_wav(path.parent / "4.wav", np.zeros(RATE))
    with pytest.raises(MerError, match=r"3\.wav \(.*clips.csv.* 5: no such file\), 4\.wav .*silent"):
        opened(path, "clip")
    assert len(opened(path, "clip", skip_missing=True).corpus.recordings) == 9


@pytest.mark.filterwarnings("ignore")
def test_a_plain_lightning_trainer_can_fit_and_test(data):
    module, task = EmotionData(root=str(data / "curves.csv"), context=4), CurveTask(network=network())
    trainer = Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(task, datamodule=module)
    assert 0 < trainer.test(task, datamodule=module)[0]["test/arousal/rmse"] < 2
