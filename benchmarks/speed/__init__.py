"""Our engine and functions beside what users would run without us."""
