"""Nothing leaves the machine, through a dependency either."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import mer
from mer.privacy import disable_telemetry
from tests.support import music, write_wav

COMMAND = "import sys; from mer.cli.main import main; assert main(sys.argv[1:]) == 0"
IN_WORKERS = f"import mer.workers; mer.workers._BYTES_WORTH_PROCESSES = 0; {COMMAND}"
# ONNX Runtime's own traffic does not pass through Python; its store in the home folder gives it away.
NO_SOCKETS = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("went online", file=sys.stderr)
        raise OSError(event)
sys.addaudithook(refuse)
"""


def run_afresh(folder, code, *arguments):
    """What the code leaves in a new home, with none of our variables: those of CI turn telemetry off too."""
    (home := folder / "home").mkdir()
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    settings = {"HOME": str(home), "PYTHONPATH": str(Path(mer.__file__).parents[1]), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", NO_SOCKETS + code, *arguments]
    result = subprocess.run(command, env=kept | settings, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0 and "went online" not in result.stderr, result.stderr
    return [path for path in home.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        (COMMAND, ["predict", "songs"]),
        (IN_WORKERS, ["predict", "songs"]),
        ("import mer; mer.load().predict('songs')", []),
    ],
    ids=["command", "workers", "python"],
)
def test_no_id_and_no_events_are_stored(tmp_path, code, arguments):
    for seed in range(2):
        write_wav(tmp_path / "songs" / f"{seed}.wav", music(1, seed))
    assert run_afresh(tmp_path, code, *arguments) == []


def test_an_export_stores_none_either(tmp_path, trained):
    run = trained("sa_bilstm", "--model.network.cepstra=mfcc")
    assert run_afresh(tmp_path, COMMAND, "export", run, "--output", "model.onnx") == []


@pytest.mark.parametrize("first", ["mer", "huggingface_hub.constants"])
def test_the_hub_and_wandb_see_their_switches(tmp_path, first):
    code = f"""
import {first}, mer, huggingface_hub.constants, huggingface_hub.utils, wandb.env
assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
assert "torch" not in huggingface_hub.utils.build_hf_headers()["user-agent"]
assert not wandb.env.error_reporting_enabled()
"""
    assert run_afresh(tmp_path, code) == []


def test_a_runtime_imported_earlier_is_told_and_a_users_choice_stays(monkeypatch):
    runtime = SimpleNamespace(disable_telemetry_events=Mock())
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
    monkeypatch.setattr(os, "environ", {"WANDB_ERROR_REPORTING": "true", "HF_HUB_DISABLE_TELEMETRY": ""})
    disable_telemetry()
    runtime.disable_telemetry_events.assert_called_once()
    assert os.environ["WANDB_ERROR_REPORTING"] == "true"
    assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == os.environ["DISABLE_SAFETENSORS_CONVERSION"] == "1"


def test_weights_that_are_cached_are_loaded_without_asking_the_hub():
    import torch
    from huggingface_hub import is_offline_mode

    from mer.nn.hub import fetch

    def load():
        asked.append(not is_offline_mode())
        drawn = torch.rand(()).item()
        if is_offline_mode() and not cached:
            raise FileNotFoundError
        return drawn

    results = []
    for cached, expected in ((True, [False]), (False, [False, not is_offline_mode()])):  # noqa: B007
        asked, _ = [], torch.manual_seed(0)
        results.append(fetch("weights", load))
        assert asked == expected
    assert results[0] == results[1]
