import gc

import datasets
import pytest

from tests.tiny import save_tiny
from tests.trainers.sample_data import write_build


@pytest.fixture(scope="session")
def model_dir(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def build_dir(tmp_path_factory):
    datasets.disable_progress_bars()
    return str(write_build(tmp_path_factory.mktemp("build")))


@pytest.fixture(scope="module")
def quick_collection():
    """HAIR collects garbage after each of its runs, which would otherwise walk all that the libraries imported."""
    import pairsmith.trainers.online.hair.phases  # noqa: F401

    gc.freeze()
    yield
    gc.unfreeze()
