import json
import math
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from mer.runs.folder import RunFolder
from tests.processes import MER, forked, free_port
from tests.support import mer, predictions, scores, small

pytestmark = pytest.mark.usefixtures("unrendered")

ON_TWO = ["--config=ddp", "--trainer.devices=2", "--data.batch_size=3"]


def assert_same_results(ours, theirs):
    pd.testing.assert_frame_equal(predictions(ours), predictions(theirs), atol=1e-5)
    assert scores(ours) == pytest.approx({key: scores(theirs)[key] for key in scores(ours)}, abs=1e-4)


def score_alone(run, folder, *options):
    arguments = [
        "--config",
        run / "config.yaml",
        "--ckpt_path",
        run / "checkpoints" / "best.ckpt",
        "--run_dir",
        folder,
    ]
    assert (
        mer(
            "test",
            *arguments,
            "--trainer.devices=1",
            "--trainer.strategy=auto",
            "--trainer.num_nodes=1",
            *options,
        )
        == 0
    )
    return folder


def test_two_processes_write_one_run_whose_scores_one_process_repeats(data, in_tmp):
    cold = os.environ | {"MER_CACHE": str(in_tmp / "cache")}
    command = [sys.executable, "-m", "mer", "fit", *small("cba", data), *ON_TWO]
    done = subprocess.run(command, env=cold, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Report:") == 1
    assert "Warning" not in done.stderr
    (run,) = (in_tmp / "runs").iterdir()
    assert_same_results(score_alone(run, in_tmp / "alone", "--data.batch_size=1"), run)


@pytest.mark.parametrize("recipe", ["enmi", "enmi_audio", "sa_bilstm"])
def test_the_other_recipes_do_so_too(data, in_tmp, recipe):
    cold = {"MER_CACHE": str(in_tmp / "cache")}
    done = forked(MER, "fit", *small(recipe, data), *ON_TWO, "--run_dir=two", ranks=2, env=cold)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Report:") == 1
    assert "Warning" not in done.stderr
    assert_same_results(score_alone(in_tmp / "two", in_tmp / "alone", "--data.batch_size=1"), in_tmp / "two")


def test_two_processes_score_a_checkpoint_as_one_did(trained, tmp_path):
    run = trained("cba")
    options = [
        "--config",
        run / "config.yaml",
        "--ckpt_path",
        run / "checkpoints" / "best.ckpt",
        "--trainer.devices=2",
    ]
    done = forked(MER, "test", *options, "--data.batch_size=1", "--run_dir", tmp_path, ranks=2)
    assert done.returncode == 0, done.stderr
    assert_same_results(tmp_path, run)


def test_two_nodes_under_torchrun_cross_validate(data, in_tmp):
    port = free_port()
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    options = [
        *small("cba", data),
        "--config=ddp",
        "--trainer.num_nodes=2",
        "--folds=2",
        "--model.network.finetune=true",
    ]
    nodes = [
        subprocess.Popen([*launch, f"--node-rank={node}", "-m", "mer", "crossval", *options])
        for node in (0, 1)
    ]
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    (run,) = (in_tmp / "runs").iterdir()
    assert len(predictions(run)) == predictions(run)["id"].nunique() == 23
    fold = run / "folds" / "2"
    assert_same_results(score_alone(fold, in_tmp / "alone"), fold)
    # The loss that steered early stopping counted each validation clip once too.
    outcome = RunFolder(fold).outcome()
    table = outcome.parts["val"]
    predicted, true = (side / np.ptp(outcome.spec.scales, 1) for side in outcome.spec.read_columns(table))
    assert min(epoch["val/loss"] for epoch in outcome.details["histories"][0]) == pytest.approx(
        abs(true - predicted).mean(), abs=1e-5
    )


COUNTER = """
import json, os, sys
from mer.cli.main import main
from mer.tasks import Task
forward, items = Task.forward, []
Task.forward = lambda task, batch: (items.extend(batch.item.tolist()), forward(task, batch))[1]
assert main(sys.argv[1:]) == 0
open(f"rank{os.environ.get('LOCAL_RANK', 0)}.json", "w").write(json.dumps(items))
"""


def test_ranks_share_the_embedding_and_the_scoring(trained, in_tmp):
    run = trained("sa_bilstm")
    options = ["--config", run / "config.yaml", "--ckpt_path", run / "checkpoints" / "last.ckpt"]
    done = forked(COUNTER, "test", *options, "--trainer.devices=2", "--run_dir=two", ranks=2)
    assert done.returncode == 0, done.stderr
    assert mer("test", *options, "--run_dir=one") == 0
    assert_same_results(in_tmp / "two", in_tmp / "one")
    clips = RunFolder(run).outcome().details["clips"]
    halves = sum(math.ceil(count / 2) for count in (3 * clips["train"], clips["val"], clips["test"]))
    assert len(json.loads((in_tmp / "rank1.json").read_text())) == halves
