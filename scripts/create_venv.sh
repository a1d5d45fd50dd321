#!/bin/sh
# Usage: [PYTHON=interpreter] create_venv.sh VENV_DIRECTORY
# Ensure that VENV_DIRECTORY is a virtual environment, with pip, of the Python version in .python-version.
set -eu
venv_directory=$1
read -r required_version <"$(dirname "$0")/../.python-version"

# The interpreter is executed because its name proves nothing: a pyenv shim exists even if its version is not installed.
has_required_version() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$required_version" ]
}

find_interpreter() {
    for candidate in "python$required_version" python3 python; do
        if has_required_version "$candidate"; then
            echo "$candidate"
            return
        fi
    done
}

exit_with_error() {
    printf '%s\n' "$@" >&2
    exit 1
}

if has_required_version "$venv_directory/bin/python" && [ -x "$venv_directory/bin/pip" ]; then
    exit 0
fi

if [ -n "${PYTHON:-}" ] && ! has_required_version "$PYTHON"; then
    exit_with_error "PYTHON=$PYTHON is not a Python $required_version interpreter."
fi
interpreter=${PYTHON:-$(find_interpreter)}
if [ -z "$interpreter" ] && ! command -v uv >/dev/null; then
    exit_with_error \
        "LinkR requires Python $required_version, and neither python$required_version nor uv is on PATH." \
        "Install Python $required_version (https://www.python.org/downloads/) or uv (https://docs.astral.sh/uv/)," \
        "or pass the interpreter: make demo PYTHON=/path/to/python$required_version"
fi

# Only a directory with pyvenv.cfg is deleted, so that a mistyped VENV cannot remove other files.
if [ -f "$venv_directory/pyvenv.cfg" ]; then
    echo "Replacing $venv_directory, which is not a working Python $required_version environment."
    rm -rf "$venv_directory"
fi

if [ -n "$interpreter" ]; then
    "$interpreter" -m venv "$venv_directory"
else
    # uv downloads the interpreter if necessary; --seed installs pip.
    uv venv --seed --python "$required_version" "$venv_directory" ||
        exit_with_error "uv could not provide Python $required_version. Install it, and run make again."
fi
