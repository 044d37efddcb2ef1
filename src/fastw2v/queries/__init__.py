"""Queries on trained vectors: search, embedding, clustering, plotting and evaluation."""
