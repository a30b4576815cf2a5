"""Finding the recipes, overlays and studies that ship with `mer`."""

from pathlib import Path

from mer.messages import MerError, suggest

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def find_config(name: str, folder: Path = CONF) -> Path:
    """The file at `name`, or the shipped one of that name."""
    shipped = {path.stem: path for path in folder.glob("*.yaml")}
    if (path := Path(name).expanduser()).is_file():
        return path
    if name.removesuffix(".yaml") in shipped:
        return shipped[name.removesuffix(".yaml")]
    raise MerError(
        f"{name} is neither a file nor a {'recipe' if folder == CONF else 'study'}. {suggest(path.stem, shipped)}"
    )
