"""An explanation in a few plain lines."""

import math
from collections.abc import Iterable

from mer.inference.explaining.concepts import LEARNT
from mer.inference.explaining.explanation import SHORTEST_FOR_WORDS, Explanation, Reasons

_CONCEPTS_EACH_WAY, _PASSAGES = 3, 3


def as_text(explanation: Explanation) -> str:
    song = explanation.prediction
    short = "too short to tell its tempo or mode, so these reasons are unsure" * (
        song.seconds < SHORTEST_FOR_WORDS
    )
    note = "; ".join(filter(None, [song.note, short]))
    title = f"{song.file or 'audio'} ({clock(song.seconds)})" + f": {note}" * bool(note)
    blocks = [
        [headline(explanation, name), *_lines(explanation, reasons, decimals(explanation, name))]
        for name, reasons in explanation.leading.items()
    ]
    return "\n".join(line for block in [[title], *blocks] for line in [*block, ""]).rstrip()


def headline(explanation: Explanation, name: str) -> str:
    reasons, digits, spec = (
        explanation.reasons[name],
        decimals(explanation, name),
        explanation.prediction.spec,
    )
    neutral = "the middle of the scale" if spec.scales else "even odds"
    return (
        f"{name}{'' if spec.scales else ', probability'} {reasons.value:z.{digits}f}, against "
        f"{reasons.reference:z.{digits}f} for {'average training music' if explanation.from_average else neutral}"
    )


def decimals(explanation: Explanation, name: str) -> int:
    """Enough to show a hundredth of the scale."""
    spec = explanation.prediction.spec
    low, high = spec.scales[spec.names.index(name)] if spec.scales else (0, 1)
    return max(1, 2 - math.floor(math.log10(high - low or 1)))


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def _lines(explanation: Explanation, reasons: Reasons, digits: int) -> list[str]:
    named = {concept: value for concept, value in reasons.contributions.items() if concept != LEARNT}
    lines = {}
    for title, sign in (("up", 1), ("down", -1)) if named else ():
        pushes = [
            (explanation.words.get(concept, concept), v) for concept, v in named.items() if v * sign > 0
        ]
        shown = [push for push in pushes[:_CONCEPTS_EACH_WAY] if round(push[1], digits)]
        others = ("others" if shown else "small parts", sum(value for _, value in pushes[len(shown) :]))
        lines[title] = _listed([*shown, others], digits) or "nothing that has a name"
    learnt = f"{reasons.contributions.get(LEARNT, 0):+z.{digits}f}"
    if not named:
        lines[LEARNT] = (
            f"{learnt}, which is all of it: this model's answer cannot be traced to named features"
        )
    elif LEARNT in reasons.contributions:
        lines[LEARNT] = (
            f"{learnt} from features that have no name ({reasons.learnt_share:.0%} of the explanation)"
        )
    else:
        lines[LEARNT] = "nothing: all of this model's features have names"
    weightiest = sorted(reasons.passages, key=lambda passage: -abs(passage.effect))[:_PASSAGES]
    lines["passages"] = _listed(
        ((f"{clock(a)}-{clock(b)}", effect) for a, b, effect in weightiest), digits + 1
    ) or ("none stands out" if len(reasons.passages) > 1 else "too little music to compare its parts")
    return [f"  {title:10}{text}" for title, text in lines.items()]


def _listed(pushes: Iterable[tuple[str, float]], digits: int) -> str:
    return ", ".join(f"{words} {value:+.{digits}f}" for words, value in pushes if round(value, digits))
