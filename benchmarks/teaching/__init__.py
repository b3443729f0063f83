"""Every figure in docs/teaching.md."""
