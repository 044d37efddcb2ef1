"""File input and output: compression, decoding, locks and atomic commits."""
