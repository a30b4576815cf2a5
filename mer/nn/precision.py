"""Keeping a computation out of the mixed precision that a run trains in."""

from contextlib import AbstractContextManager, nullcontext

import torch


def autocast_off(device: torch.device) -> AbstractContextManager:
    # An export is in float32 anyway, and would spend a sixth of its time on tracing these regions apart.
    return nullcontext() if torch.compiler.is_exporting() else torch.autocast(device.type, enabled=False)
