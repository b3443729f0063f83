"""From ticks to predictions and events."""
