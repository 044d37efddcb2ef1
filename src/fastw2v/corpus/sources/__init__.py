"""Corpus sources: files, tables, strings and token lists."""
