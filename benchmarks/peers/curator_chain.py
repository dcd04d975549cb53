"""The work of bare_chain.py in Bespoke Curator, which finishes each stage before it starts the next.

pip install bespokelabs-curator==0.1.31
python curator_chain.py BASE_URL ROWS CONCURRENCY WORKDIR

Each stage also sends one request with no messages, to read rate limits from the reply's headers.
"""

import os
import sys
from pathlib import Path


def main(base_url: str, rows: int, concurrency: int, workdir: Path) -> None:
    # Read at import, so set first.
    os.environ.update(
        TELEMETRY_ENABLED="false",
        CURATOR_VIEWER="false",
        CURATOR_DISABLE_CACHE="false",
        CURATOR_DISABLE_RICH_DISPLAY="1",
        CURATOR_CACHE_DIR=str(workdir / "curator"),
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        HF_HOME=str(workdir / "huggingface"),
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
    )
    import litellm.litellm_core_utils.default_encoding  # noqa: F401  Points tiktoken at a bundled vocabulary.
    from bespokelabs import curator
    from datasets import Dataset

    # A class for each stage: the cache is keyed on the prompt function.
    class Stage(curator.LLM):
        def parse(self, row: dict[str, str], response: str) -> dict[str, str]:
            return {**row, type(self).__name__.lower(): response}

    class Expand(Stage):
        def prompt(self, row: dict[str, str]) -> str:
            return f"Expand: {row['text']}"

    class Answer(Stage):
        def prompt(self, row: dict[str, str]) -> str:
            return f"Answer: {row['expand']}"

    class Review(Stage):
        def prompt(self, row: dict[str, str]) -> str:
            return f"Review: {row['answer']}"

    settings = {
        "base_url": base_url,
        "api_key": "none",
        "max_concurrent_requests": concurrency,
        "max_requests_per_minute": 10**8,
        "max_tokens_per_minute": 10**12,
    }
    data = Dataset.from_dict({"text": [f"Describe item {i}." for i in range(rows)]})
    for stage in (Expand, Answer, Review):
        data = stage(model_name="sim", backend="openai", backend_params=dict(settings))(data).dataset
    if (finished := sum(map(bool, data["review"]))) != rows:
        sys.exit(f"{finished} of {rows} rows finished")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]).resolve())
