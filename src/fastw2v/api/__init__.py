"""The public functions that process a corpus."""
