"""The parts of evaluation that load a model into this process, and so need the `local` or `train` extra."""
