"""Installs the package into clean environments outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

USE = """
import importlib.metadata, importlib.util, shardplan, sys
assert shardplan.__file__.startswith(sys.prefix) and not importlib.util.find_spec("torch")
with shardplan.local_server() as client:
    request = {"tensors": [{"name": "t"}], "source_mesh": {"axes": [{"name": "x", "size": 2}]}}
    version = client.redistribute(request).provenance.planner_version
assert version == importlib.metadata.version("shardplan"), version
"""


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, timeout=900).stdout


def install_and_use(requirement, folder):
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", requirement, cwd=folder)
    run(python, "-I", "-c", USE, cwd=folder)


@pytest.fixture
def repository(root, tmp_path):
    """The files that a commit of the working tree would have."""
    copy = tmp_path / "repository"
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=root).decode()
    for name in listed.split("\0"):
        if (root / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        run(*git, *arguments, cwd=copy)
    return copy


def test_a_wheel_built_from_the_source_distribution(repository, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--directory", tmp_path, "--target"]
    run(*build, "sdist", cwd=repository)
    shutil.unpack_archive(next(tmp_path.glob("*.tar.gz")), tmp_path / "source", filter="data")
    run(*build, "wheel", cwd=next((tmp_path / "source").iterdir()))
    wheel = next(tmp_path.glob("*.whl"))
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"shardplan/py.typed", "shardplan/v1/partition_pb2.pyi"} <= names
    assert "shardplan/torch/pipeline/stage.py" in names
    install_and_use(wheel, tmp_path)


def test_pip_install_from_a_git_url(repository, tmp_path):
    install_and_use(f"git+{repository.as_uri()}", tmp_path)
