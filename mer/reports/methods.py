"""A run's paragraph of methods, made from its record."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mer.evaluation.bootstrap import FEWEST_GROUPS, RESAMPLES
from mer.evaluation.outcome import Outcome
from mer.reports.tables import TITLES

_LOSSES = {
    "mae": "mean absolute error",
    "mse": "mean squared error",
    "mer.tasks.ClassTask": "cross-entropy",
    "mer.tasks.TagTask": "binary cross-entropy",
}
_BASELINES = {
    "mean": "the mean label",
    "majority": "the commonest class",
    "frequency": "each tag's frequency",
    "last": "the last label",
    "autoregression": "a linear autoregression",
}
_HEADS = {"svm": "An RBF support vector machine", "logistic": "A logistic regression"}
_DESIGNS = {
    "mer.nn.cba.CBA": 'It follows "Violin Music Emotion Recognition with Fusion of CNN–BiGRU and Attention Mechanism".',
    "mer.nn.enmi.ENMI": 'It follows "Music-induced emotion flow modeling by ENMI Network".',
    "mer.nn.sa_bilstm.SABiLSTM": 'It follows "Dance emotion recognition based on linear predictive Meir frequency '
    'cepstrum coefficient and bidirectional long short-term memory from robot environment".',
    "mer.nn.probe.Probe": "It is a kernel ridge regression on frozen features.",
    "mer.nn.adapted.Adapted": "It is a kernel ridge regression on the frozen features of mer's packaged model, "
    "which were learnt from the audio of the data sets in its model card.",
}
_LIBRARIES = {
    "mer": "mer",
    "python": "Python",
    "torch": "PyTorch",
    "lightning": "Lightning",
    "torchmetrics": "TorchMetrics",
    "timm": "timm",
    "scikit-learn": "scikit-learn",
}


def describe_methods(outcome: Outcome, record: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    """From the run's results, its `run.json`, and its config under the names of the command-line options."""
    versions = [
        f"{title} {record['versions'][key]}" for key, title in _LIBRARIES.items() if key in record["versions"]
    ]
    sentences = [
        *_data(outcome),
        *_model(outcome, record["command"], options),
        *_training(outcome.details, options),
        *_scoring(outcome),
        f"The software was {_and(versions)}.",
    ]
    return " ".join(sentences)


def _data(outcome: Outcome) -> list[str]:
    details, folds = outcome.details, outcome.predictions["fold"].nunique()
    names = {"train": "training", "val": "validation", "test": "test"}
    if folds > 1:
        clips = f"{sum(details['clips'].values())} clips were tested in {folds} folds, whose predictions were pooled."
    else:
        clips = f"There were {_and([f'{n} {names.get(part, part)}' for part, n in details['clips'].items()])} clips."
    source = re.sub("^table ", "the table ", details["data"])
    return [f"The data came from {source}.", f"Split: {details['protocol']}", clips]


def _model(outcome: Outcome, command: str, options: Mapping[str, Any]) -> list[str]:
    spec, model = outcome.spec, outcome.details.get("model")
    labels = _and(spec.targets) or f"{len(spec.classes)} {spec.labels}"
    if spec.horizon:
        labels += f" {spec.horizon / 2:g} s ahead, given the last {spec.context / 2:g} s of labels,"
    elif spec.over_time:
        labels += " every 0.5 s"
    source = f"from audio at {spec.sample_rate / 1000:g} kHz"
    if not model:
        saved = f" {options['model']}" if command == "evaluate" else ""
        return [f"The model{saved} predicted {labels} {source}."]
    features = f", with these features: {_and(model['features'])}" if model["features"] else ""
    sentences = [f"The network {model['network']} predicted {labels} {source}{features}."]
    sentences += _design(options)
    if command in ("test", "validate"):
        sentences.append("Its weights came from a checkpoint, and were not trained further.")
    elif start := options.get("model.start_from"):
        sentences.append(f"It started from the model {start}.")
    return sentences


def _design(options: Mapping[str, Any]) -> list[str]:
    network = {key.removeprefix("model.network."): value for key, value in options.items()}
    sentences = [design] if (design := _DESIGNS.get(network.get("class_path", ""))) else []
    uses_it = network.get("image") != "none" and network.get("backbone_share", 1)
    if isinstance(backbone := network.get("backbone"), str) and backbone != "none" and uses_it:
        weights = "published" if network.get("pretrained") else "random"
        state = "started from" if network.get("finetune") else "was frozen, with"
        sentences.append(f"Its backbone {backbone} {state} {weights} weights.")
    return sentences


def _training(details: Mapping[str, Any], options: Mapping[str, Any]) -> list[str]:
    if not (training := details.get("training")):
        return []
    sentences = _epochs(training, details["histories"], options) if "optimizer" in training else []
    if "optimizer" not in training:
        again = ", and again with the validation clips once those were scored" * training["refit"]
        sentences.append(f"It was fitted in closed form on the training clips{again}.")
    if copies := options.get("data.augment"):
        sentences.append(f"Each training clip had augmented copies ({', '.join(copies)}).")
    if training["head"]:
        sentences.append(
            f"{_HEADS[training['head']]}, tuned on the validation clips, classified its embeddings."
        )
    return sentences


def _epochs(
    training: Mapping[str, Any], histories: Sequence[Sequence[Mapping[str, Any]]], options: Mapping[str, Any]
) -> list[str]:
    task, scheduler = options.get("model.class_path", ""), training["scheduler"]
    # A task from elsewhere may have a loss of its own.
    loss = _LOSSES.get(options.get("model.loss", task)) if task.startswith("mer.tasks.") else None
    if scheduler == "LambdaLR" and options.get("model.schedule") == "cosine":
        scheduler = "cosine"
    settings = [f"learning rate {training['lr']:g}", f"weight decay {training['weight_decay']:g}"]
    settings += [f"{scheduler} schedule"] * bool(scheduler)
    settings += [f"batches of {options['data.batch_size'] * training['devices']}"]
    settings += [f"precision {training['precision']}"] * (training["precision"] != "32-true")
    settings += [f"seed {options.get('seed_everything')}"]
    lengths = sorted({len(history) for history in histories}) or [0]
    epochs = f"{lengths[0]} to {lengths[-1]}" if len(lengths) > 1 else str(lengths[0])
    validated = any(epoch.get("val/loss") is not None for history in histories for epoch in history)
    kept = "weights of the lowest validation loss" if validated else "last weights"
    backbone = options.get("model.network.backbone") or options.get("model.network.backbone.class_path")
    tuned = f", the backbone {backbone} among them," * training["finetuned"]
    return [
        f"Its {training['parameters']:,} trainable parameters{tuned} were trained"
        f"{f' on the {loss}' * bool(loss)} with {training['optimizer']} ({', '.join(settings)}) for {epochs} "
        f"epoch{'s' * (epochs != '1')}, and the {'averaged weights' if training['averaged'] else kept} were kept."
    ]


def _scoring(outcome: Outcome) -> list[str]:
    spec, table = outcome.spec, outcome.predictions
    metrics = _and([{"pearson": "Pearson's r"}.get(metric, TITLES[metric]) for metric in spec.metric_names])
    part = {"val": "validation"}.get(outcome.scored, outcome.scored)
    mean = ", for each corpus and as their mean" * bool(spec.corpora)
    groups = table["group"].nunique()
    intervals = f", with 95% intervals from {RESAMPLES} bootstrap resamplings of their {groups} groups"
    baselines = _and([_BASELINES.get(name, name) for name in outcome.baselines["baseline"].unique()])
    return [
        f"{metrics[0].upper()}{metrics[1:]} were computed over the {part} clips together{mean}"
        f"{intervals * (groups >= FEWEST_GROUPS)}.",
        f"As a baseline, the same clips were predicted by {baselines}.",
    ]


def _and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
