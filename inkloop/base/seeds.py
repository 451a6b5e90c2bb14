"""The seeds of episodes. Their ranges are apart, so nothing is scored on a training start."""

EVAL_SEED = 10_000
"""The first of the episodes that `eval`, `hil` and the pictures run by default."""
VERDICT_SEED = 1_000_000
"""The first of those on which `train`, `fit` and `report` score a program."""

TRAINING_SEEDS = (2**32, 2**52)
"""Training draws its starts from here, so every smaller seed is an unseen start."""
