"""Conversion of a text, table or graph source to a vocabulary and a file of word ids."""
