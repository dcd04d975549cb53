import asyncio

import pytest

from pairsmith import Reject
from pairsmith.llm import ModelSettings, Session, run_sync
from tests.llm.fake_vllm import install


@pytest.fixture
def ask(tmp_path):
    def ask(urls, *prompts, shape=None, concurrency=8, budget=None, **settings):
        async def one(model, prompt):
            try:
                return await (model.ask_json(prompt, shape) if shape else model.ask(prompt))
            except Reject as reject:
                return reject

        async def work():
            async with Session(tmp_path / "cache.sqlite", concurrency=concurrency, budget=budget) as session:
                model = session.model(ModelSettings(spec="openai:m", base_urls=urls.split(), **settings))
                return await asyncio.gather(*(one(model, prompt) for prompt in prompts or ["hello"]))

        replies = run_sync(work())
        return replies if len(prompts) > 1 else replies[0]

    return ask


@pytest.fixture
def fake_vllm(tmp_path, monkeypatch):
    program, pids, model = install(tmp_path)
    monkeypatch.setenv("PAIRSMITH_VLLM", str(program))
    return pids, f"vllm:{model}"
