"""Evaluation of vectors on analogies, word pairs and baskets."""
