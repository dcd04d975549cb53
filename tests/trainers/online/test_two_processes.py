import itertools
import zlib
from pathlib import Path

import torch
from safetensors.torch import load_file

from tests.server import error, last_turn
from tests.trainers.launch import on_two_processes
from tests.trainers.online.data import read, steps_of

HERE = Path(__file__).parent


def rate(body):
    return {"reason": "", "score": zlib.crc32(last_turn(body).encode()) % 11}


def test_both_methods_train_stop_and_resume_on_two_processes(
    model_dir, hipo_dir, hair_dir, encoder_dir, tmp_path, serve
):
    calls = itertools.count()
    steady, dying = serve(rate), serve(lambda body: rate(body) if next(calls) < 4 else error(503, "down"))
    folders = model_dir, hipo_dir, hair_dir, encoder_dir
    on_two_processes(tmp_path, HERE / "two_processes.py", *folders, steady.url, dying.url)
    first, second = (read(tmp_path / f"seen-{rank}.json") for rank in (0, 1))
    assert len({step["running"]["multiplier"] for step in first["unbroken"]}) == 3
    for a, b in zip(first["unbroken"], second["unbroken"], strict=True):
        assert a["running"] == b["running"]
        assert a["mine"] + b["mine"] == a["all"] and any(a["all"])
    for seen in (first, second):  # Only the second process lost its judge, and only it got the signal.
        assert "Step 1 is saved" in seen["judge down"] and seen["broken"] == seen["unbroken"]
        assert "step 1" in seen["hair stopped"]

    start, unbroken, broken, hair = (
        load_file(Path(folder, "model.safetensors"))
        for folder in (model_dir, *(tmp_path / name for name in ("unbroken", "broken", "hair")))
    )
    torch.testing.assert_close(broken, unbroken, atol=1e-6, rtol=0)
    assert not any(torch.equal(start["lm_head.weight"], trained["lm_head.weight"]) for trained in (unbroken, hair))
    assert [step["run"] for step in steps_of(tmp_path / "hair")] == ["insult 1"] * 2 + ["insult 2"] * 2
