"""What `plan` assumes of a stage that samples responses."""

from pairsmith.pipeline.recipe import Expect
from pairsmith.schemas.build import BuildSettings


def sampling_costs(settings: BuildSettings, samples: float = 1.3, rows: float = 0.9) -> Expect:
    samples = min(samples, settings.attempts)
    return Expect(rows, {"model": samples, "judge": samples}, overhead=250)
