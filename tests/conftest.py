import functools
import gc
import os
from pathlib import Path

import pytest

# With torch's million objects in the process, the default spends a fifteenth of the time on collecting.
gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_exports():
    """The exporter would build its table of operators for each graph, and look for a GPU at each operator."""
    import torch
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            ONNXRegistry, "from_torchlib", staticmethod(functools.cache(ONNXRegistry.from_torchlib))
        )
        if not torch.cuda.is_available():
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    if not os.environ.get("MER_DATA"):
        pytest.skip("MER_DATA is not set")
    return Path(os.environ["MER_DATA"]).resolve()


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    from tests.support import write_data

    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, data):
    """A finished run of a recipe's small form. Tests must not change it. A fit with options renders no figures."""
    from tests.rendering import rendering
    from tests.support import mer, small

    @functools.cache
    def run(recipe, *options, command="fit"):
        folder = tmp_path_factory.mktemp(recipe)
        with rendering(not options or command != "fit"):
            assert mer(command, *small(recipe, data), *options, "--run_dir", folder) == 0
        return folder

    return run


@pytest.fixture
def unrendered(monkeypatch):
    """For tests that look at no figure."""
    from tests.rendering import main_without_rendering, rendering

    monkeypatch.setattr("mer.cli.study.main", main_without_rendering)
    with rendering(False):
        yield


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
