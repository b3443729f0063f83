"""From packets to evenly spaced ticks, for files and live use alike."""
