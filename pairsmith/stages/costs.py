"""What `plan` assumes of a stage that samples responses."""

from pairsmith.pipeline.recipe import Expect
from pairsmith.schemas.build import BuildSettings


def sampling_costs(settings: BuildSettings, samples: float = 1.5, rows: float = 0.85) -> Expect:
    samples = min(samples, settings.attempts)
    return Expect(rows, {"model": samples, "judge": samples}, overhead=250)
