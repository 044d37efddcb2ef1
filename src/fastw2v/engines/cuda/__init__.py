"""Training on an NVIDIA GPU. Start with `engine.py`."""
