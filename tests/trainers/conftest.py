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
