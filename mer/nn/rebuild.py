"""Making a network again from its class path and settings, as models and checkpoints store them."""

import importlib
from typing import Any

from jsonargparse import Namespace
from torch import nn

from mer.messages import MerError
from mer.nn.backbone import is_timm_name
from mer.nn.base import Network
from mer.nn.parts import Part, as_json, is_stored_part
from mer.nn.settings import allowing_downloads, arguments_of

_PART_SETTINGS = ("frontend", "backbone", "sequence", "pooling")


def rebuild(class_path: str, settings: dict[str, Any], trust_code: bool, download: bool = False) -> Network:
    """A network whose weights are still to be loaded.

    Args:
        trust_code: Allow networks and parts from outside `mer`, and an encoder's remote code.
        download: Fetch published weights by name, for a checkpoint that leaves them out.
    """
    network_class = _import_class(class_path, Network, trust_code)
    with allowing_downloads(download):
        network = network_class(**_safe_arguments(as_json(arguments_of(settings)), trust_code, download))
    network.rebuilt = True
    return network


def stored_arguments(class_path: str, settings: dict[str, Any], trust_code: bool) -> dict[str, Any]:
    """The checked `init_args` with which a config makes the network again, without a download."""
    _import_class(class_path, Network, trust_code)
    arguments = _safe_arguments(as_json(arguments_of(settings)), trust_code, download=False)
    for name in _PART_SETTINGS:
        # A config's parser takes a string here for a class to import, or for YAML that names one.
        if not trust_code and not _is_inert(name, arguments.get(name)):
            raise _untrusted(name, arguments[name])
    return {name: _as_config(value) for name, value in arguments.items()}


def _import_class(class_path: str, base: type, trust_code: bool) -> Any:
    role = "network" if base is Network else "part"
    module, _, name = str(class_path).rpartition(".")
    if not trust_code and not module.startswith("mer.nn."):
        raise _untrusted(role, class_path)
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise MerError(f"The model's {role}, {class_path}, cannot be imported: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise MerError(f"The model names {class_path}, which is not a {role}.")
    return found


def _untrusted(role: str, name: Any) -> MerError:
    return MerError(
        f"The model's {role}, {name}, is not part of mer, and importing it would run its code. "
        "If you trust it, pass --trust_code."
    )


def _safe_arguments(arguments: dict[str, Any], trust_code: bool, download: bool) -> dict[str, Any]:
    forced = {"trust_remote_code": trust_code} | ({} if download else {"pretrained": False})
    return {
        name: forced[name] if name in forced else _with_parts(value, trust_code, download)
        for name, value in arguments.items()
    }


def _with_parts(value: Any, trust_code: bool, download: bool) -> Any:
    """A setting with each stored part, at any depth, checked and made callable."""
    if is_stored_part(value):
        module_class = _import_class(value["class_path"], nn.Module, trust_code)
        init_args = Part(module_class, value.get("init_args") or {})["init_args"]
        return Part(module_class, _safe_arguments(init_args, trust_code, download))
    if isinstance(value, dict):
        return {key: _with_parts(item, trust_code, download) for key, item in value.items()}
    return [_with_parts(item, trust_code, download) for item in value] if isinstance(value, list) else value


def _as_config(value: Any) -> Any:
    """A setting as jsonargparse holds it once parsed, which for a part is a namespace."""
    if not isinstance(value, Part):
        return as_json(value)
    init_args = {name: _as_config(item) for name, item in value["init_args"].items()}
    return Namespace(class_path=value["class_path"], init_args=Namespace(**init_args))


def _is_inert(name: str, value: Any) -> bool:
    """Whether a part's setting is absent, a checked part, a plain word or shaped like one of timm's names."""
    if value is None or is_stored_part(value):
        return True
    return is_timm_name(value) and (name == "backbone" or "." not in value)
