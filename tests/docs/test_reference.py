"""docs/python.md against the code."""

import inspect
import io
import pkgutil
import re
import sys
from pathlib import Path

from tests.docs.pages import blocks, read
from tests.support import RATE, encode, music, write_wav

PAGE = read("python.md")
ENTRY = re.compile(r"^([\w.]+)(?:\((.*?)\))?$", re.DOTALL | re.MULTILINE)


def entries(text):
    """Each name in a block of signatures, with its parameters as shown."""
    return [entry.groups() for block in blocks(text, "text") for entry in ENTRY.finditer(block)]


def find(name):
    """A method stands under its class's short name."""
    homes = {full.rpartition(".")[2]: full for full, _ in entries(PAGE) if full.startswith("mer.")}
    first, dot, rest = name.partition(".")
    return pkgutil.resolve_name(homes.get(first, first) + dot + rest)


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in listed if each.name != "self"]


def members(cls):
    """With those that are only annotated, or set on an instance."""
    classes = [each for each in cls.__mro__ if each.__module__.startswith("mer.")]
    assigned = re.findall(r"\bself\.(\w+)", "".join(map(inspect.getsource, classes)))
    return {*dir(cls), *assigned, *(name for each in classes for name in inspect.get_annotations(each))}


def test_signatures_are_as_shown():
    assert len(entries(PAGE)) > 40
    for name, shown in entries(PAGE):
        found = find(name)
        if shown is not None:
            assert parameters(eval(f"lambda {' '.join(shown.split())}: None")) == parameters(found), name
    for name in re.findall(r"`(mer\.[\w.]+)`", PAGE):
        find(name)


def test_tables_name_real_parameters_and_attributes():
    checked = set()
    for section in re.split(r"^#+ ", PAGE, flags=re.MULTILINE):
        for kind, rows in re.findall(r"^\| (parameter|attribute) \|.*\n((?:\|.*\n)+)", section, re.MULTILINE):
            found = [find(name) for name, _ in entries(section)]
            if kind == "parameter":
                real = {name for each in found for name, _, _ in parameters(each)}
            else:
                real = {name for each in found if inspect.isclass(each) for name in members(each)}
            named = {name for row in rows.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[1])}
            assert named and not named - real, section.partition("\n")[0]
            checked.add(kind)
    assert checked == {"parameter", "attribute"}


def test_examples_run(in_tmp, monkeypatch, capsys):
    encode("song.mp3", music(3), RATE, "libmp3lame")
    piped = write_wav(Path("music/other.wav"), music(3, seed=1)).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(piped))))
    exec("".join(blocks(PAGE, "python")), {})
    assert "missing.mp3: " in capsys.readouterr().out
    assert "music/other.wav" in Path("more.m3u8").read_text()
    assert all(Path(name).stat().st_size for name in ("curve.csv", "song.png", "map.html"))
