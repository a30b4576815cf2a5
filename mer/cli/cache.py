"""`mer cache`."""

from mer.cli.options import Parser
from mer.data import cache
from mer.messages import align


def run(command: str, arguments: list[str]) -> int:
    parser = Parser(
        command, "Show or clear the cache of decoded audio and features. MER_CACHE sets its place."
    )
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    if parser.parse_args(arguments).action == "clear":
        cache.clear()
    print(cache.root())
    print(
        align(
            [
                [name, f"{files} files", f"{size / 1e6:.1f} MB"]
                for name, (files, size) in cache.usage().items()
            ]
        )
    )
    return 0
