"""HAIR and HIPO, the methods that train on their own rollouts. `rewards` imports no torch; the rest does."""
