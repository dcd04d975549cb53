import datasets
import pytest

from tests.trainers.online.data import hair_rows, hipo_rows, save_encoder, write_config


@pytest.fixture(scope="session")
def hipo_dir(tmp_path_factory):
    datasets.disable_progress_bars()
    return write_config(tmp_path_factory.mktemp("hipo"), "hipo", train=hipo_rows()[:4], test=hipo_rows(["snow", "ice"]))


@pytest.fixture(scope="session")
def hair_dir(tmp_path_factory):
    datasets.disable_progress_bars()
    return write_config(tmp_path_factory.mktemp("hair"), "hair", train=hair_rows(), test=hair_rows(["snow", "maps"]))


@pytest.fixture(scope="session")
def encoder_dir(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))
