"""The work of bare_chain.py in distilabel, which runs each stage in its own process, a batch at a time.

pip install "distilabel[openai]==1.5.3" requests
python distilabel_chain.py BASE_URL ROWS CONCURRENCY WORKDIR

There is no limit across stages. CONCURRENCY is each stage's batch size, so up to three times as many requests can be
in flight, and a batch waits for its slowest reply. A rerun after SIGKILL can hang, so give it a time limit.
"""

import os
import sys
from pathlib import Path


def main(base_url: str, rows: int, concurrency: int, workdir: Path) -> None:
    # Read at import, so set first. distilabel's own look-up is for steps that cite arXiv, and these cite none.
    os.environ.update(HF_HOME=str(workdir / "huggingface"), HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    # With a line logged for each request, its log queue can be left locked at the end of a run.
    os.environ["DISTILABEL_LOG_LEVEL"] = "WARNING"
    from distilabel.models import OpenAILLM
    from distilabel.pipeline import Pipeline
    from distilabel.steps import LoadDataFromDicts
    from distilabel.steps.tasks import TextGeneration

    with Pipeline(name="chain", cache_dir=workdir / "distilabel") as pipeline:
        seeds = [{"text": f"Describe item {i}."} for i in range(rows)]
        step = LoadDataFromDicts(name="seeds", data=seeds, batch_size=concurrency)
        for verb, source in (("Expand", "text"), ("Answer", "expand"), ("Review", "answer")):
            step = step >> TextGeneration(
                name=verb.lower(),
                llm=OpenAILLM(model="sim", base_url=base_url, api_key="none"),
                template=verb + ": {{ " + source + " }}",
                columns=[source],
                output_mappings={"generation": verb.lower()},
                input_batch_size=concurrency,
                add_raw_input=False,
                add_raw_output=False,
            )
    data = pipeline.run(use_cache=True)["default"]["train"]
    if (finished := sum(map(bool, data["review"]))) != rows:
        sys.exit(f"{finished} of {rows} rows finished")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]).resolve())
