"""Runs the tutorials' scripts as their pages say to."""

import os
import re
import runpy
import signal
import subprocess
import sys
import textwrap

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict


def python(*arguments):
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            output, _ = process.communicate(timeout=1200)
        except BaseException:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    assert process.returncode == 0
    return output


def test_from_a_hugging_face_model_to_a_pipeline(root):
    output = python(
        *["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"],
        *["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1"],
        root / "examples/python/train_pipeline.py",
        "distilbert/distilgpt2",
    )
    assert sorted(re.findall(r"^rank (\d)", output, re.MULTILINE)) == ["0", "1"]
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 3
    assert losses[2] < losses[0] - 0.5 < 8  # Untrained weights would start near 11.


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_job_that_loses_a_rank_ends_as_if_it_had_not(root, tmp_path):
    path = root / "examples/python/lose_a_host.py"
    python(path, tmp_path / "job")

    script = runpy.run_path(path)
    states = []
    for steps in (6, 1):
        model = script["make_model"]()
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for step in range(steps):
            script["train_step"](model, optimizer, script["make_batch"](step))
        weights, adam = get_state_dict(model, optimizer)
        states.append({"model": weights, "optimizer": {"state": adam["state"]}})
    expected, actual = states
    dcp.load(actual, checkpoint_id=tmp_path / "job/step-6")
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("page", "script"),
    [("tutorial-pipeline.md", "train_pipeline.py"), ("tutorial-lost-host.md", "lose_a_host.py")],
)
def test_the_pages_quote_their_scripts(root, page, script):
    source = (root / "examples/python" / script).read_text()
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        assert textwrap.indent(block, "    ") in source
