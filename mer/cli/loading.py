"""Opening the model that a command's options name."""

from argparse import Namespace
from typing import TYPE_CHECKING

import mer
from mer.allocator import reuse_freed_memory
from mer.cli.imports import may_import

if TYPE_CHECKING:
    from mer.inference.model import Model


def load_model(options: Namespace, in_torch: bool = False) -> "Model":
    """`in_torch` is for work that a run's kept graphs cannot do."""
    if options.model:
        reuse_freed_memory()
    with may_import("torch"):
        model = mer.load(options.model, device=options.device, trust_code=options.trust_code)
        if in_torch:
            model.load_network()
    return model
