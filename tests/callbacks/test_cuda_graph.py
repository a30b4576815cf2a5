"""What can be checked of `CudaGraph` without a GPU."""

from unittest.mock import MagicMock

import pandas as pd
import pytest
import torch
from lightning.fabric.utilities import move_data_to_device

from mer.callbacks import cuda_graph
from mer.tasks.base import Task
from tests.host_traffic import refusing_host_traffic
from tests.support import SMALL, mer, predictions, small

FINETUNE = "--config=finetune"


class FirstStep(Exception):
    pass


@pytest.fixture
def first_step(data, tmp_path, monkeypatch):
    """Gives a fit's task and first batch, on the meta device."""

    def stop(task, batch, _):
        raise FirstStep(task, batch)

    def run(recipe, *options):
        monkeypatch.setattr(Task, "training_step", stop)
        with pytest.raises(FirstStep) as stopped:
            mer("fit", *small(recipe, data), *options, "--run_dir", tmp_path)
        return move_data_to_device(stopped.value.args, "meta")

    return run


@pytest.mark.parametrize(
    "options",
    [*SMALL, *(f"{recipe} {FINETUNE}" for recipe in SMALL), "cba --model.network.train_frontend=true"],
)
def test_a_graphable_step_never_waits_for_the_device(first_step, options):
    task, batch = first_step(*options.split())
    assert task.network.graphable
    with refusing_host_traffic():
        task.batch_loss(batch).backward()


def test_a_step_that_waits_is_not_graphable(first_step):
    task, batch = first_step("cba", FINETUNE, "--model.network.squeeze=false")
    assert not task.network.graphable
    with pytest.raises(NotImplementedError, match="nonzero"), refusing_host_traffic():
        task.batch_loss(batch)


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: x + torch.ones(3).to(x.device),
        lambda x: x + torch.tensor([1, 2, 3], device=x.device),
        lambda x: x[torch.arange(2)],
    ],
)
def test_each_kind_of_waiting_is_found(wait):
    with pytest.raises(NotImplementedError), refusing_host_traffic():
        wait(torch.ones(3, device="meta"))


def test_gradients_that_are_handed_over_train_as_lightnings_own(data, trained, tmp_path, monkeypatch):
    options = ["--trainer.gradient_clip_val=0.1"]
    expected, stream = predictions(trained("cba", *options)), MagicMock()
    for name in ("Stream", "current_stream", "graph_pool_handle", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "stream", stream)
    monkeypatch.setattr(cuda_graph, "_applies", lambda trainer, task: True)
    # No shape is recorded, so each step is a warm-up.
    monkeypatch.setattr(cuda_graph, "_MOST_SHAPES", 0)
    assert mer("fit", *small("cba", data), *options, "--run_dir", tmp_path) == 0
    assert stream.call_count == 4
    pd.testing.assert_frame_equal(predictions(tmp_path), expected)
