"""Graphs, and their random walks as a corpus."""
