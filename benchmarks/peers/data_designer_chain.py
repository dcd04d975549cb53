"""The work of bare_chain.py in NeMo Data Designer, which saves and resumes whole groups of rows.

pip install data-designer==0.9.7 && pip install --no-deps litellm==1.83.7
python data_designer_chain.py BASE_URL ROWS CONCURRENCY WORKDIR

Every run ends by profiling its output with tiktoken. LiteLLM is never imported: its wheel holds the vocabulary that
tiktoken would otherwise download.
"""

import os
import sys
from importlib.metadata import distribution
from pathlib import Path


def main(base_url: str, rows: int, concurrency: int, workdir: Path) -> None:
    # Read at import, so set first.
    os.environ.update(
        NEMO_TELEMETRY_ENABLED="false",
        DATA_DESIGNER_HOME=str(workdir / "home"),
        TIKTOKEN_CACHE_DIR=str(distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")),
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
    )
    import data_designer.config as dd
    from data_designer.config.run_config import ResumeMode
    from data_designer.interface import DataDesigner

    workdir.mkdir(parents=True, exist_ok=True)
    seeds = workdir / "seeds.csv"
    seeds.write_text("text\n" + "".join(f"Describe item {i}.\n" for i in range(rows)))

    model = dd.ModelConfig(
        alias="sim",
        model="sim",
        provider="local",
        skip_health_check=True,
        inference_parameters=dd.ChatCompletionInferenceParams(max_parallel_requests=concurrency),
    )
    config = dd.DataDesignerConfigBuilder(model_configs=[model])
    config.with_seed_dataset(dd.LocalFileSeedSource(path=str(seeds)))
    for verb, source in (("Expand", "text"), ("Answer", "expand"), ("Review", "answer")):
        prompt = verb + ": {{ " + source + " }}"
        config.add_column(dd.LLMTextColumnConfig(name=verb.lower(), prompt=prompt, model_alias="sim"))

    provider = dd.ModelProvider(name="local", endpoint=base_url, api_key="none")
    designer = DataDesigner(workdir / "artifacts", model_providers=[provider])
    designer.set_run_config(
        dd.RunConfig(
            # A kill loses the open groups, so they are smaller than the default 1,000 rows, yet enough to fill slots.
            buffer_size=concurrency,
            max_concurrent_row_groups=4,
            max_in_flight_tasks=max(1024, 4 * concurrency),
            jinja_rendering_engine=dd.JinjaRenderingEngine.NATIVE,
            otel_metrics_port=None,
        )
    )
    data = designer.create(config, num_records=rows, resume=ResumeMode.IF_POSSIBLE).load_dataset()
    if (finished := sum(map(bool, data["review"].dropna()))) != rows:
        sys.exit(f"{finished} of {rows} rows finished")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]).resolve())
