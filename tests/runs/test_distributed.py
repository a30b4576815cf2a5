import json
import math
import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from mer.runs.folder import RunFolder
from tests.support import mer, predictions, scores, small

MER = [sys.executable, "-m", "mer"]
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
    command = [*MER, "fit", *small("cba", data), *ON_TWO]
    done = subprocess.run(command, env=cold, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Report:") == 1
    assert "Warning" not in done.stderr
    (run,) = (in_tmp / "runs").iterdir()
    assert_same_results(score_alone(run, in_tmp / "alone", "--data.batch_size=1"), run)


def test_the_other_recipes_do_so_too(data, in_tmp):
    """They share one pair of processes, whose imports take longer than a fit."""
    recipes = ["enmi", "enmi_audio", "sa_bilstm"]
    fits = [["fit", *small(recipe, data), *ON_TWO, f"--run_dir={recipe}"] for recipe in recipes]
    (in_tmp / "fits.py").write_text(f"from mer.cli.main import main\nassert not any(map(main, {fits}))")
    cold = os.environ | {"MER_CACHE": str(in_tmp / "cache")}
    done = subprocess.run([*torchrun(), "fits.py"], env=cold, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Report:") == len(recipes)
    assert "Warning" not in done.stderr
    for run in (in_tmp / recipe for recipe in recipes):
        assert_same_results(score_alone(run, in_tmp / f"{run.name} alone", "--data.batch_size=1"), run)


def test_two_processes_score_a_checkpoint_as_one_did(trained, tmp_path):
    run = trained("cba")
    options = [
        "--config",
        run / "config.yaml",
        "--ckpt_path",
        run / "checkpoints" / "best.ckpt",
        "--trainer.devices=2",
    ]
    subprocess.run(
        [*MER, "test", *options, "--data.batch_size=1", "--run_dir", tmp_path], check=True, timeout=300
    )
    assert_same_results(tmp_path, run)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun():
    return [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        f"--master-port={free_port()}",
    ]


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
    (in_tmp / "counter.py").write_text(COUNTER)
    options = ["--config", run / "config.yaml", "--ckpt_path", run / "checkpoints" / "last.ckpt"]
    subprocess.run(
        [*torchrun(), "counter.py", "test", *options, "--trainer.devices=2", "--run_dir=two"], check=True
    )
    assert mer("test", *options, "--run_dir=one") == 0
    assert_same_results(in_tmp / "two", in_tmp / "one")
    clips = RunFolder(run).outcome().details["clips"]
    halves = sum(math.ceil(count / 2) for count in (3 * clips["train"], clips["val"], clips["test"]))
    assert len(json.loads((in_tmp / "rank1.json").read_text())) == halves
