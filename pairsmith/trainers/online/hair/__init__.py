"""HAIR. `phases.py` runs its phases in order, and `trainer.py` is GRPO-S."""
