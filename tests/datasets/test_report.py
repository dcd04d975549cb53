import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

from pairsmith import build
from tests.helpers import CHAIN, at, instructions, write_jsonl

HOSTILE = "</script><script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\"><!--"


@contextlib.contextmanager
def opened(folder):
    program = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page, urls, errors = playwright.chromium.launch(executable_path=program).new_page(), [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((folder / "report.html").as_uri())
        yield page
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert ([url for url in urls if not url.startswith("data:")], errors) == ([(folder / "report.html").as_uri()], [])


def test_users_text_stays_text_and_rows_can_be_searched(tmp_path):
    pair = {"prompt": "Why is the sea salty?", "chosen": f"Rivers carry minerals. {HOSTILE}", "rejected": "Whales!"}
    source = write_jsonl(
        tmp_path / "in.jsonl", [pair, pair | {"prompt": "Why are lakes fresh?"}, pair | {"rejected": pair["chosen"]}]
    )
    build("mapl", tmp_path / "out", input=source)
    with opened(tmp_path / "out") as page:
        assert HOSTILE in page.inner_text("#rows")
        page.fill("#search", "LAKES")
        assert page.locator("article").count() == 1
        page.fill("#search", "")
        page.select_option("#table", "rejected: input")
        assert "identical chosen and rejected" in page.inner_text("#rows") and HOSTILE in page.inner_text("#rows")
        assert page.title() != "ran"


def test_a_quadruple_is_a_grid_with_the_change_marked(built):
    with opened(built("iopo")) as page:
        first = page.locator("article").first
        assert first.locator(".passes, .fails").count() == 4
        assert first.locator(".fails mark").count() == first.locator(".fails").count() >= 1


def test_the_page_stays_under_5_mb(serve, tmp_path):
    build(CHAIN, tmp_path / "out", input=instructions(tmp_path / "in.jsonl", 200), **at(serve(lambda body: "<" * 9000)))
    assert 1_000_000 < (tmp_path / "out/report.html").stat().st_size < 5_000_000
