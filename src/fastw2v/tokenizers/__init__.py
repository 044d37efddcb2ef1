"""Tokenizers and Japanese morphological analyzers."""
