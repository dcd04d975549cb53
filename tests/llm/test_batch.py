import json

import pytest
from aiohttp import web

from pairsmith import RunStopped, build
from tests.helpers import CHAIN, at, data_files, echo, instructions, rows
from tests.server import completion, error

SETTINGS = {"model.batch": True, "model.batch_poll": 0.05}

pytestmark = pytest.mark.usefixtures("quick_retries")


class BatchApi:
    """Results come back in reverse order. `fate` decides how the first job ends."""

    def __init__(self, fate="completed"):
        self.fate, self.files, self.jobs, self.submitted, self.down = fate, {}, [], [], None
        self.routes = [
            web.post("/v1/files", self.upload),
            web.get("/v1/files/{id}/content", self.content),
            web.post("/v1/batches", self.create),
            web.get("/v1/batches", self.listing),
            web.get("/v1/batches/{id}", self.retrieve),
        ]

    def store(self, lines):
        self.files[f"file{len(self.files)}"] = lines
        return f"file{len(self.files) - 1}"

    async def upload(self, request):
        lines = (await request.post())["file"].file.read().splitlines()
        return web.json_response({"id": self.store([json.loads(line) for line in lines])})

    async def content(self, request):
        return web.Response(text="\n".join(map(json.dumps, self.files[request.match_info["id"]])))

    async def create(self, request):
        file_id = (await request.json())["input_file_id"]
        lines, fate = self.files[file_id], "completed" if self.jobs else self.fate
        self.submitted += [line["custom_id"] for line in lines]
        results = [
            {"custom_id": line["custom_id"], "response": {"status_code": 200, "body": completion(echo(line["body"]))}}
            for line in lines
        ]
        job = {"id": str(len(self.jobs)), "input_file_id": file_id, "status": fate}
        if fate == "errors":
            job |= {
                "status": "completed",
                "error_file_id": self.store(
                    [line | {"response": {"status_code": 500, "body": {}}} for line in results[:2]]
                ),
            }
        job["output_file_id"] = self.store(results[0 if fate == "completed" else 2 :][::-1])
        self.jobs.append(job)
        return error(401, "gone") if self.down == "create" else web.json_response(job | {"status": "validating"})

    async def listing(self, request):
        return web.json_response({"data": self.jobs, "has_more": False})

    async def retrieve(self, request):
        job = self.jobs[int(request.match_info["id"])]
        waiting, job["polled"] = not job.get("polled"), True
        return (
            error(401, "gone")
            if self.down == "poll"
            else web.json_response(job | ({"status": "in_progress"} if waiting else {}))
        )


@pytest.mark.parametrize(("fate", "again"), [("completed", 0), ("errors", 2), ("expired", 2)])
def test_only_what_is_missing_is_submitted_again(serve, tmp_path, fate, again):
    api, source = BatchApi(fate), instructions(tmp_path / "in.jsonl", 6)
    server = serve(echo, api.routes)
    build(CHAIN, tmp_path / "batch", input=source, settings=SETTINGS, **at(server))
    assert (len(api.submitted), server.requests) == (18 + again, [])
    build(CHAIN, tmp_path / "live", input=source, **at(server))
    assert data_files(tmp_path / "batch") == data_files(tmp_path / "live")


@pytest.mark.parametrize(
    ("down", "fate", "again"), [("create", "completed", 0), ("poll", "completed", 0), (None, "failed", 6)]
)
def test_a_restart_finds_its_job(serve, tmp_path, down, fate, again):
    api = BatchApi(fate)
    options = {"input": instructions(tmp_path / "in.jsonl", 6), "settings": SETTINGS, **at(serve(echo, api.routes))}
    api.down = down
    with pytest.raises(RunStopped):
        build(CHAIN, tmp_path / "out", **options)
    api.down = None
    build(CHAIN, tmp_path / "out", **options)
    assert (len(api.submitted), len(rows(tmp_path / "out", "chain"))) == (18 + again, 6)
