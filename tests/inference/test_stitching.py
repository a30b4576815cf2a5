import numpy as np
import pytest
import torch

from mer.inference import streaming
from mer.inference.forward import stitch
from mer.nn.base import Output, Steps
from mer.nn.layers import full_mask
from mer.steps import count_steps


@pytest.mark.parametrize("seed", range(30))
def test_a_stepwise_network_comes_through_unchanged(seed):
    random = np.random.default_rng(seed)
    lengths, window = torch.tensor(random.integers(1, 60, 3)), int(random.integers(1, 25))
    mask = torch.arange(lengths.max()) < lengths[:, None]
    values = torch.tensor(random.normal(size=(*mask.shape, 2)), dtype=torch.float32)
    found = stitch(lambda inputs: Output(inputs["x"].values * 2), {"x": Steps(values, mask)}, window)
    torch.testing.assert_close(found[mask], 2 * values[mask])


def test_windows_that_disagree_leave_no_seam():
    def alternate(inputs):
        values = inputs["x"].values
        return Output((torch.arange(len(values)) % 2.0)[:, None, None].expand_as(values))

    curve = stitch(alternate, {"x": full_mask(torch.zeros(1, 200, 1))}, 40)[0, :, 0]
    assert curve.max() - curve.min() > 0.95
    assert curve.diff().abs().max() < 0.1


@pytest.mark.parametrize("seed", range(30))
def test_chunks_give_what_one_pass_does(seed, monkeypatch):
    random, rate = np.random.default_rng(seed), 20
    monkeypatch.setattr(streaming, "CHUNK_STEPS", int(random.integers(1, 12)))
    reach, audio = int(random.integers(0, 6)), random.uniform(0.1, 1, random.integers(2, 600))

    def run(blocks):
        (samples,) = blocks
        steps = count_steps(len(samples), rate)
        sums = np.pad(samples, (0, rate))[: steps * rate // 2].reshape(steps, -1).sum(1)
        return np.convolve(sums, np.ones(2 * reach + 1))[reach : reach + steps, None]

    blocks = np.split(audio, np.sort(random.integers(len(audio), size=6)))
    np.testing.assert_allclose(streaming.stream_curve(run, blocks, rate, reach), run([audio]))
