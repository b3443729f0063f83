"""From packets to ticks: choosing streams, aligning them, and noticing loss and drift."""
