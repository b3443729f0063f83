"""Cross-validation: what to compare, one fold, running many, and the results."""
