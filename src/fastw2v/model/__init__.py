"""Model data and interfaces shared by algorithms, engines, formats and queries."""
