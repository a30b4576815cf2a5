"""`mer compare`."""

from pathlib import Path

from mer.cli.imports import import_for_good
from mer.cli.options import Parser
from mer.files import refuse_to_replace


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(command, "Rank finished runs by validation score, and test each against the best.")
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument(
        "--metric",
        help="the score to rank and test by, such as pearson, mae or valence/r2; by default val/score's",
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE.html",
        help="the page, whose tables and figures go into FILE_files/; by default a new folder under runs/",
    )
    parser.add_overwrite()
    options = parser.parse_intermixed_args(arguments)
    page = options.output
    files = page and page.parent / f"{page.stem}_files"
    for path in filter(None, (page, files)):
        refuse_to_replace(path, options.overwrite)

    import_for_good("mer.runs.comparison")
    from mer.runs.comparison import Comparison
    from mer.runs.folder import RunFolder

    comparison = Comparison({str(path): path for path in options.runs}, options.metric)
    files = files or RunFolder.choose(None, "compare").path
    print(comparison.write(page or files / "comparison.html", files))
    return 0
