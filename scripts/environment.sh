# Sourced by the other scripts: makes .venv when it is missing, and installs mer with the given extras.
cd "$(dirname "$0")/.."
# Python compiles what is imported and keeps it, which is far quicker than pip compiling all that it installs.
unset PYTHONDONTWRITEBYTECODE
install() {
    [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
    # The copy of pyproject.toml records what was installed, so that a second run needs no network.
    if ! cmp -s pyproject.toml ".venv/installed$1.toml"; then
        echo "Installing into .venv; the first time takes some minutes." >&2
        .venv/bin/python -m pip install --quiet --no-compile --editable ".[$1]" >&2
        cp pyproject.toml ".venv/installed$1.toml"
    fi
}
