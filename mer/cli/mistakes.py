"""jsonargparse's errors, which run to many lines, as one line with a suggestion."""

import difflib
import inspect
import re
from typing import Any

from lightning.pytorch import Trainer

from mer.data.module import EmotionData
from mer.nn.base import Network
from mer.tasks import Task

_UNKNOWN = re.compile(
    r"[Uu]nrecognized arguments: (\S+)|'([\w.]+)' is not (?:accepted|expected)|not accept option '([\w.]+)'"
)
_TOP_LEVEL = ("config", "run_dir", "ckpt_path", "folds", "fold", "seed_everything", "trust_code")


def explain(message: str) -> str:
    if unknown := _UNKNOWN.search(message):
        word = unknown[unknown.lastindex or 0].lstrip("-").split("=")[0].replace("init_args.", "")
        options = _options()
        nearest = difflib.get_close_matches(word.split(".")[-1], set(options.values()), 1)
        choices = " or ".join(
            option for option, name in options.items() if name in nearest and option != f"--{word}"
        )
        return f"There is no option {word} here. " + (
            f"Did you mean {choices}?" if choices else "See --help."
        )
    noise = re.compile(
        r"Does not validate|Subtypes:|Errors:|Given value|NoneType|Problem with given|Parser key"
    )
    causes = dict.fromkeys(line.strip(" -") for line in message.splitlines() if not noise.search(line))
    keys = re.findall(r'Parser key "([\w.]+)"', message)
    cause = " ".join(filter(None, causes)).replace("typing.", "") or " ".join(message.split())
    cause = re.sub(
        r"a <class '(list|tuple)'>", 'a list in brackets, such as "[valence,arousal]" or "[1,9]"', cause
    )
    cause = re.sub(r"<class '([\w.]+)'>", r"\1", cause)
    return (f"--{'.'.join(keys)}: " * bool(keys) + cause)[:400]


def _options() -> dict[str, str]:
    """Each option, and its last word."""
    owners: list[tuple[str, Any]] = [("trainer", Trainer), ("data", EmotionData)]
    owners += [("model", task) for task in (Task, *Task.__subclasses__())]
    owners += [("model.network", network) for network in Network.__subclasses__()]
    return {f"--{name}": name for name in _TOP_LEVEL} | {
        f"--{prefix}.{name}": name
        for prefix, owner in owners
        for name in inspect.signature(owner.__init__).parameters
        if name not in ("self", "kwargs")
    }
