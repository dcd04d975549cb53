"""DIR/report.html: one page that needs nothing else."""

from pathlib import Path

import jinja2

from pairsmith.datasets.audit import Audit
from pairsmith.datasets.built import Built
from pairsmith.datasets.report.charts import coverage_charts, funnel_chart
from pairsmith.datasets.report.sample import CHART_ROWS, embedded_rows
from pairsmith.pipeline.folder import write_whole


def write_report(built: Built, audit: Audit | None) -> Path:
    manifest = built.manifest
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    samples = {config: list(built.rows(config, most=CHART_ROWS)) for config in list(manifest.configs)[:1]}
    page = environment.get_template("page.html.jinja").render(
        manifest=manifest,
        audit=audit,
        funnel=funnel_chart(manifest.stages),
        charts=[chart for config, rows in samples.items() for chart in coverage_charts(rows)],
        charted=sum(map(len, samples.values())),
        rows=embedded_rows(built),
    )
    write_whole(built.folder / "report.html", page)
    return built.folder / "report.html"
