"""What `mer` keeps in a Lightning checkpoint, under the key `mer`, and the migration of format 1."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning.pytorch.callbacks import EarlyStopping

from mer.callbacks import BestWeights, LossHistory
from mer.data.provenance import Provenance
from mer.inference.card import Card, check_version
from mer.inference.weights import FEATURES
from mer.messages import MerError, listing
from mer.nn.base import Network
from mer.targets import read_spec
from mer.targets.intervals import Intervals

FORMAT_VERSION = 3
_WHERE_WEIGHTS_COME_FROM = ("pretrained", "trust_remote_code", "encoder_configs")


def describe(network: Network, provenance: Provenance, intervals: Intervals) -> dict[str, Any]:
    """Plain values only, so that the checkpoint loads with `weights_only=True`."""
    described = {
        "format_version": FORMAT_VERSION,
        "network": {"class_path": network.class_path, "init_args": network.settings},
        "spec": network.spec.as_dict(),
        "provenance": provenance.as_dict(),
        "intervals": asdict(intervals),
    }
    return json.loads(json.dumps(described))


def read(path: str | Path) -> dict[str, Any]:
    """A checkpoint in the present format. Reading it runs none of its content."""
    checkpoint = _load(Path(path).expanduser())
    upgrade(checkpoint, path)
    return checkpoint


def check_fits(stored: dict[str, Any], network: Network) -> None:
    """Refuse weights that were trained for something else, even where their shapes agree."""
    spec = read_spec(stored["spec"])
    if not spec.can_score(network.spec) or spec.names != network.spec.names:
        raise MerError(
            "The checkpoint was trained for other targets, classes or windows. Use its run's config.yaml."
        )
    old, new = (stored["network"] or {}).get("init_args", {}), json.loads(json.dumps(network.settings))
    names = sorted(old.keys() & new.keys() - set(_WHERE_WEIGHTS_COME_FROM))
    if changed := [name for name in names if _differ(old[name], new[name])]:
        raise MerError(
            f"The checkpoint does not fit this network, which differs in {listing(changed)}. Use its run's config.yaml."
        )


def model_provenance(folder: Path) -> Provenance:
    """A saved model's record. Of format 1, only the run's checkpoint tells training from validation."""
    provenance, best = Card.read(folder).provenance, folder.parent / "checkpoints" / "best.ckpt"
    if not provenance.inputs and folder.name == "model" and best.is_file():
        return Provenance(**read(best)["mer"]["provenance"])
    return provenance


def upgrade(checkpoint: dict[str, Any], path: str | Path | None) -> None:
    """Bring a checkpoint to the present format, in place. Format 1 kept part of its state in the run folder."""
    old = checkpoint["mer"]
    check_version(Path(path or "The checkpoint"), old["format_version"], FORMAT_VERSION)
    # Format 2 lacks only the scalers' examples, which they do without.
    if old["format_version"] > 1:
        return
    run = Path(path).expanduser().absolute().parent.parent if path else None
    run = run if run and (run / "run.json").is_file() else None
    settings = yaml.safe_load((run / "config.yaml").read_bytes())["model"]["init_args"] if run else {}
    heard = (
        Card.read(run / "model").provenance
        if run and (run / "model" / "model.json").is_file()
        else Provenance()
    )
    checkpoint["mer"] = {
        "format_version": FORMAT_VERSION,
        "network": settings.pop("network", None),
        "spec": old["spec"],
        "provenance": Provenance.from_format_1(
            {**heard.trained, **heard.validated}, old["trained_on"]
        ).as_dict(),
    }
    checkpoint["hyper_parameters"] = settings
    if state := checkpoint.get("callbacks", {}).pop("Checkpoints", None):
        best = run / "checkpoints" / "best.ckpt" if run else None
        weights = _load(best)["state_dict"] if best and best.is_file() else None
        checkpoint["callbacks"] |= _callback_states(state, weights, settings.get("patience", 10))
    if "optimizer_states" in checkpoint:
        # Each kind of scheduler finds its own keys here.
        plateau = {"best": old["plateau"]["best"], "num_bad_epochs": old["plateau"]["waited"]}
        checkpoint["lr_schedulers"] = [
            plateau | {"last_epoch": checkpoint["global_step"], "lr_lambdas": [None]}
        ]


def _callback_states(
    old: dict[str, Any], best: dict[str, torch.Tensor] | None, patience: int
) -> dict[str, Any]:
    stopping = EarlyStopping("val/loss", patience=patience)
    stopping.best_score, stopping.wait_count = torch.tensor(old["best"]), old["waited"]
    weights = {
        key: value for key, value in (best or {}).items() if not key.startswith((FEATURES, "classifier."))
    }
    return {
        stopping.state_key: stopping.state_dict(),
        LossHistory().state_key: {"epochs": old["history"]},
        BestWeights().state_key: {"loss": old["best"] if best else math.inf, "weights": weights},
    }


def _differ(old: Any, new: Any) -> bool:
    """Parts of a network are compared by the settings that both have."""
    if isinstance(old, dict) and isinstance(new, dict):
        return any(
            _differ(old[key], new[key]) for key in old.keys() & new.keys() - set(_WHERE_WEIGHTS_COME_FROM)
        )
    return old != new


def _load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise MerError(f"There is no checkpoint at {path}.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        checkpoint["mer"]["format_version"]
    except Exception as error:  # torch reports a damaged file by many kinds of exception.
        raise MerError(f"{path} is damaged, or is not a checkpoint of mer.") from error
    return checkpoint
