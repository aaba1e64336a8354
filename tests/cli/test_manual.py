"""The manual's commands and examples, run in order on tiny data."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.inference.videos import write_video
from tests.support import ROOT, TINY, cli, frame, run, without_ray
from tuner.cli import main
from tuner.config.recipe import SETTING_NAMES
from tuner.config.recipe_file import load_recipe
from tuner.config.space_file import load_space

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORT = [
    f"--set={key}={value}" for key, value in (TINY | {"phase1.epochs": 2, "phase2.epochs": 1, "loss.delta": 0}).items()
]


def blocks(language):
    return [block for page in PAGES for block in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def try_out(name, *rest):
    if name in ("dashboard", "onnx") or "node" in rest or "--address" in rest:  # These have slow tests of their own.
        command = main.commands[name].commands[rest[0]] if name == "launch" else main.commands[name]
        command.make_context(name, list(rest[name == "launch" :]))
    elif name == "launch":
        assert "#SBATCH" in cli(name, rest[0], "--dry-run", *rest[1:]).stdout
    elif name == "sweep":
        cli(name, *rest, *SHORT, "--trials", 2, "--subsets", "under")
    else:
        cli(name, *rest, *(SHORT if name == "train" else ()))


def test_every_command_and_python_example_works(data, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(data, "Endo4IE")
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(shared / "frames", "frames")
    write_video(Path("procedure.mp4"), [frame(n) for n in range(3)])
    Path("results/on-slurm/slurm").mkdir(parents=True)
    commands = [shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()]
    assert sum(words[0] == "tuner" for words in commands) > 25
    for program, *words in commands:
        if program == "tuner":
            with without_ray():
                try_out(*words)
    for example in blocks("python"):
        run("-c", example, python=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    script = subprocess.check_output([ROOT / "cluster" / "slurm.sh", "Endo4IE", "out", "--dry-run"], text=True)
    assert "#SBATCH --gres=gpu:4" in script


@pytest.mark.parametrize("example", blocks("yaml"), ids=lambda text: text.partition(":")[0])
def test_every_yaml_example_is_valid(example, tmp_path):
    (tmp_path / "example.yaml").write_text(example)
    assert (load_recipe if example.startswith("base") else load_space)(tmp_path / "example.yaml")


def test_every_benchmark_still_loads():
    names = [path.stem for path in (ROOT / "benchmarks").glob("*.py")]
    assert "headline" in names
    script = f"import sys; sys.path[:0] = {[str(ROOT), str(ROOT / 'benchmarks')]}; import {', '.join(names)}"
    run("-c", script, python=True)


def test_the_example_space_is_the_one_on_its_page():
    assert (ROOT / "examples" / "gains.yaml").read_text() in blocks("yaml")


def test_every_setting_is_described_and_every_link_leads_somewhere():
    described = (ROOT / "docs" / "recipes.md").read_text()
    for name in SETTING_NAMES:
        assert any(
            form in described for form in (name, re.sub(r"phase\d", "phaseN", name), f"`{name.partition('.')[2]}`")
        )
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
