"""The graphs of the recipe `cba` without their weights, which ship with `mer`.

Tracing CBA takes as long as training it. A model of the same form only fills in its tensors.
"""

from typing import Any

from mer.files import read_json
from mer.inference.card import Card
from mer.paths import PACKAGED

BLUEPRINT = PACKAGED.with_name("blueprints") / "cba"
FORM = BLUEPRINT / "form.json"

_FOR_TRAINING = ("pretrained", "views", "dropout", "image_dropout")


def form(card: Card) -> dict[str, Any]:
    """All that shapes a model's graphs, but for its tensors and the number of its members."""
    settings = {name: value for name, value in card.settings.items() if name not in _FOR_TRAINING}
    return {"job": card.spec.job, card.class_path: settings}


def fits_blueprint(card: Card) -> bool:
    return form(card) == read_json(FORM)
