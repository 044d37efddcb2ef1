"""Frozen settings, one class per concern. Every default and range is declared once, here."""
