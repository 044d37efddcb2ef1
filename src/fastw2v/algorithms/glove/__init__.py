"""GloVe: cooccurrence.py counts the pairs, and kernels.py has the loss and its updates."""
