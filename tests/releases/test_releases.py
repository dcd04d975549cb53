"""What each release offered and wrote still works. Its folder holds files that it made, with the scripted teacher."""

import shutil
from pathlib import Path

import datasets
import pytest

import pairsmith
from tests.helpers import CHAIN, at, rows
from tests.releases.interface import interface


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release")


def test_its_names_arguments_flags_and_settings_are_still_there(release):
    assert set((release / "interface.txt").read_text().splitlines()) - set(interface()) == set()


def test_its_dataset_opens_whole(release):
    checked = pairsmith.audit(release / "iopo")
    assert (checked.configs["iopo"].rows, checked.false_rows, checked.unchecked) == (2, [], [])
    for name, config in checked.configs.items():
        assert sum(map(len, datasets.load_dataset(str(release / "iopo"), name).values())) == config.rows
    assert pairsmith.report(release / "iopo").exists()


def test_its_cache_still_pays_for_every_request(release, serve):
    before, server = rows(release / "chain", "chain"), serve(lambda body: "asked again")
    pairsmith.build(CHAIN, release / "chain", input=release / "seeds.jsonl", **at(server))
    assert (server.requests, len(before), rows(release / "chain", "chain")) == ([], 2, before)


def test_its_evaluation_can_be_compared(release):
    metrics = pairsmith.compare(release / "eval", release / "eval").metrics
    assert (metrics["refusal"].a.value, metrics["over_refusal"].a.value) == (1, 0)
