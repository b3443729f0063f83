"""Following taught cycles: ticks become frames, which are warped onto templates and judged."""
