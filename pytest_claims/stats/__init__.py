"""From values to verdicts. Nothing here imports pytest."""
