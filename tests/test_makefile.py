"""The Makefile creates the virtual environment with the Python version in .python-version."""

import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
REQUIRED_VERSION = (CHECKOUT / ".python-version").read_text().strip()

# Prints its version for -c, and copies itself into a new environment for -m venv. Other calls are only logged.
FAKE_PYTHON = """#!/bin/sh
echo "$0 $*" >>"$CALL_LOG"
case "$1 $2" in
    -c*) echo {version} ;;
    "-m venv") mkdir -p "$3/bin"; cp "$0" "$3/bin/python"; cp "$0" "$3/bin/pip"; touch "$3/pyvenv.cfg" ;;
esac
"""
FAKE_UV = """#!/bin/sh
[ "$1 $2 $3" = "venv --seed --python" ] && "downloads/python$4" -m venv "$5"
"""
FAILING_SCRIPT = "#!/bin/sh\nexit 127\n"


class Checkout:
    """A copy of the build files, with a PATH on which `python3` is 3.15."""

    def __init__(self, root):
        self.root = root
        for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
            shutil.copy(CHECKOUT / name, root)
        shutil.copytree(CHECKOUT / "scripts", root / "scripts")
        self.write_python("bin/python3", "3.15")
        for program in ("make", "dirname", "rm", "mkdir", "cp", "touch"):
            (root / "bin" / program).symlink_to(shutil.which(program))

    def write_script(self, path, text):
        script = self.root / path
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(text)
        script.chmod(0o755)

    def write_python(self, path, version=REQUIRED_VERSION):
        self.write_script(path, FAKE_PYTHON.format(version=version))

    def run_make(self, *arguments):
        environment = {"PATH": str(self.root / "bin"), "CALL_LOG": str(self.root / "calls.log")}
        command = ["make", "install", *arguments]
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def count_pip_installs(self):
        return (self.root / "calls.log").read_text().count(".venv/bin/python -m pip install")

    def assert_installs(self, *arguments, expected_install_count=1):
        process = self.run_make(*arguments)
        assert process.returncode == 0, process.stderr
        assert f"echo {REQUIRED_VERSION} " in (self.root / ".venv/bin/python").read_text()
        assert self.count_pip_installs() == expected_install_count


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize("name", [f"python{REQUIRED_VERSION}", "python3", "python"])
def test_interpreter_is_found_on_path(checkout, name):
    checkout.write_python(f"bin/{name}")
    checkout.assert_installs()


def test_second_make_does_not_reinstall(checkout):
    checkout.write_python("bin/python")
    checkout.assert_installs()
    checkout.assert_installs(expected_install_count=1)


def test_uv_provides_the_interpreter_when_the_pyenv_shim_fails(checkout):
    checkout.write_script(f"bin/python{REQUIRED_VERSION}", FAILING_SCRIPT)
    checkout.write_script("bin/uv", FAKE_UV)
    checkout.write_python(f"downloads/python{REQUIRED_VERSION}")
    checkout.assert_installs()


def test_uv_failure_is_reported(checkout):
    checkout.write_script("bin/uv", FAILING_SCRIPT)
    process = checkout.run_make()
    assert process.returncode != 0
    assert f"uv could not provide Python {REQUIRED_VERSION}" in process.stderr


def test_missing_interpreter_is_reported(checkout):
    process = checkout.run_make()
    assert process.returncode != 0
    assert f"neither python{REQUIRED_VERSION} nor uv is on PATH" in process.stderr
    assert not (checkout.root / ".venv").exists()


def test_python_variable_must_have_the_required_version(checkout):
    checkout.write_python("custom/python")
    assert f"PYTHON=python3 is not a Python {REQUIRED_VERSION}" in checkout.run_make("PYTHON=python3").stderr
    checkout.assert_installs("PYTHON=custom/python")


def test_environment_of_another_version_is_replaced(checkout):
    checkout.write_python("bin/python")
    for name in ("bin/python", "bin/pip", "pyvenv.cfg", "lib/stale_package"):
        checkout.write_python(f".venv/{name}", "3.11")
    checkout.assert_installs()
    assert not (checkout.root / ".venv/lib").exists()


def test_environment_without_its_interpreter_is_replaced(checkout):
    checkout.write_python("bin/python")
    checkout.assert_installs()
    (checkout.root / ".venv/bin/python").unlink()
    (checkout.root / ".venv/bin/python").symlink_to("uninstalled")
    checkout.assert_installs(expected_install_count=2)


def test_directory_that_is_not_an_environment_keeps_its_files(checkout):
    checkout.write_python("bin/python")
    checkout.write_script(".venv/notes.txt", "")
    checkout.assert_installs()
    assert (checkout.root / ".venv/notes.txt").exists()
