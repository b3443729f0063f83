"""The Pi itself: tuning its radio, finding faults, and services."""
