"""The engine whose result does not depend on thread scheduling."""
