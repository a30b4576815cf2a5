"""Published weights from the Hugging Face hub."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from mer.messages import MerError

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 24 * 3600


def fetch(name: str, load: Callable[[], T]) -> T:
    """What `load` makes, from the hub's cache if it can. The hub's client would otherwise report each use."""
    from huggingface_hub import constants

    # The client logs each retry, and asks for a token that public weights do not need.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    # Behind a mirror this may be set to decades, which overflows as the client opens its connection.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    offline, random = constants.HF_HUB_OFFLINE, torch.get_rng_state()
    try:
        constants.HF_HUB_OFFLINE = True
        return load()
    except (OSError, RuntimeError):
        # A run that downloads must draw the same numbers as one that need not.
        torch.set_rng_state(random)
    finally:
        constants.HF_HUB_OFFLINE = offline
    try:
        return load()
    except (OSError, RuntimeError) as error:
        raise MerError(
            f"The pretrained weights of {name} could not be fetched ({type(error).__name__}). Run once with "
            "access to huggingface.co, or set HF_HOME to a copy of a cache that holds them."
        ) from error
