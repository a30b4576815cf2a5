"""Follows docs/tutorial.md as a reader would."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.docs.pages import FENCED, read
from tests.support import mer

DECIMAL = re.compile(r"[-+]?\d+\.\d+")


def assert_shown(shown, printed):
    """`...` stands for any text. Decimals may differ a little, as they do between machines."""

    def pattern(text):
        words = (map(re.escape, DECIMAL.split(word)) for word in text.split())
        return r"\s+".join(f"({DECIMAL.pattern})".join(word) for word in words)

    found = re.fullmatch(".*?".join(map(pattern, shown.split("..."))), printed.strip(), re.DOTALL)
    assert found, printed
    expected = [float(number) for number in DECIMAL.findall(shown)]
    assert list(map(float, found.groups())) == pytest.approx(expected, rel=0.1, abs=0.05), printed


def test_the_tutorial_gives_what_it_shows(in_tmp, capsys):
    page, commands = read("tutorial.md"), []
    for language, block in FENCED.findall(page):
        if language == "python":
            exec(block, {})
        elif language == "yaml":
            Path(block.partition("\n")[0].removeprefix("# ")).write_text(block)
        elif language == "console":
            line, _, shown = block.partition("\n")
            program, *arguments = shlex.split(line.removeprefix("$ "))
            if program == "cat":
                assert_shown(shown, Path(*arguments).read_text(encoding="utf-8"))
                continue
            # The page's numbers are the CPU's.
            on_cpu = ["--trainer.accelerator=cpu"] * (arguments[0] == "crossval")
            assert program == "mer" and mer(*arguments, *on_cpu) == 0
            assert_shown(shown, capsys.readouterr().out)
            commands.append(arguments[0])
    assert commands == ["inspect", "crossval", "crossval", "compare", "predict", "explain"]

    for row in pd.read_excel("ratings.xlsx").head(2).astype(str).to_numpy():
        assert f"| {' | '.join(row)} |" in page
    files = set(re.findall(r"[`{]((?:runs|comparison_files|pictures)/[\w/-]+\.\w+)[`}]", page))
    assert {".html", ".pdf", ".png", ".tex"} <= {Path(file).suffix for file in files}
    for file in map(Path, files):
        start = {".pdf": b"%PDF", ".tex": rb"\begin{tabular}", ".png": b"\x89PNG"}.get(file.suffix, b"")
        assert file.stat().st_size and file.read_bytes().startswith(start), file
