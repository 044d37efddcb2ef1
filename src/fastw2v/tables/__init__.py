"""Readers for CSV, TSV, JSONL and Parquet."""
