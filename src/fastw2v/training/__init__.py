"""The training pipeline, with checkpoints, warm starts and export."""
