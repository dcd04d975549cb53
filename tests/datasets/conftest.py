import shutil

import pytest

from pairsmith import build
from tests.helpers import unscored
from tests.server import Server
from tests.teacher import teacher

BUILDS = {
    "mapl": ("mapl", {}),
    "iopo": ("iopo", {"constraints": "code"}),
    "judged": ("iopo", {"constraints": "model", "limit": 8}),
    "hair": ("hair", {"judge": "none", "limit": 7}),
    "hipo": ("hipo", {"constraints": "code", "limit": 6}),
}


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    return tmp_path_factory.mktemp("builds")


@pytest.fixture
def built(originals, tmp_path):
    """`built(name)` is a copy of a small build, for a test to do with as it likes."""

    def built(name):
        if not (originals / name).exists():
            recipe, options = BUILDS[name]
            with Server(teacher) as server:
                build(recipe, originals / name, **options, **unscored(server))
        return shutil.copytree(originals / name, tmp_path / name)

    return built
