"""File formats: one module for each vector format, the companion and the checkpoint."""
