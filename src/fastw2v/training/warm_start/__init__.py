"""Initializing a run from a pretrained model (--init)."""
