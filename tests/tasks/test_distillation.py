import librosa
import numpy as np
import pandas as pd
import pytest
import torch

from mer.data.patches import Patches
from mer.nn.descriptors.levelled import BANDS, LevelledDescriptors
from mer.nn.distilled import DistilledFeatures
from mer.nn.student import EMBEDDING
from tests.support import RATE, mer, music


def test_the_students_spectrogram_is_librosas():
    song = music(2)
    padded = np.pad(song, (192, 0))
    power = np.abs(librosa.stft(padded, n_fft=512, hop_length=320, center=False) / 128) ** 2
    expected = librosa.filters.mel(sr=RATE, n_fft=512, n_mels=BANDS, norm=None)[:, 2:] @ power[2:] / 1.5
    found = LevelledDescriptors().bands(torch.tensor(song)[None])[0]
    np.testing.assert_allclose(found, expected.T, rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_features_depend_on_neither_level_nor_blocks_nor_the_future(seed):
    random, features = np.random.default_rng(seed), DistilledFeatures()
    song = torch.tensor(music(8, seed) + random.normal(0, 0.01, 8 * RATE)).float()[None]
    whole, past = features(song), {}
    blocks = song.tensor_split(sorted(8000 * random.choice(np.arange(1, 16), 4, False)), 1)
    close = {"atol": 5e-3, "rtol": 1e-3}
    torch.testing.assert_close(
        torch.cat([features.advance(block, past) for block in blocks], 1), whole, **close
    )
    torch.testing.assert_close(features(song * random.uniform(0.05, 3))[..., 1:], whole[..., 1:], **close)


def test_the_student_learns_what_a_teacher_hears(tmp_path, capsys, monkeypatch):
    """The teacher says in which half of the bands the sound lies. A third of the patches have no teacher."""
    # Muon multiplies in bfloat16, which many processors emulate very slowly.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.float)
    random, count = np.random.default_rng(0), 96
    high, music = np.arange(count) // 6 % 2 == 0, np.arange(count) % 24 < 18
    bands = random.normal(-12, 1, (count, 25, BANDS)) + 6 * (
        high[:, None, None] == (np.arange(BANDS) > BANDS / 2)
    )
    targets = np.where(music, 2.0 * high - 1, np.nan)[:, None] * np.ones(EMBEDDING)
    patches = Patches(bands.astype("f2"), targets.astype("f4"), music, np.arange(count) < 24)
    options = [f"--data.root={tmp_path}", "--data.batch_size=6", f"--trainer.logger.save_dir={tmp_path}"]
    assert mer("distil", *options) == 1
    assert "bands.npy" in capsys.readouterr().err
    for name, values in patches._asdict().items():
        np.save(tmp_path / name, values)
    more = [
        "--model.lr=0.02",
        "--trainer.max_epochs=8",
        "--trainer.precision=32",
        "--trainer.accelerator=cpu",
    ]
    assert mer("distil", *options, *more) == 0
    (metrics,) = tmp_path.glob("*/metrics.csv")
    assert pd.read_csv(metrics)["val/msd/mse"].dropna().iloc[-1] < 0.3
