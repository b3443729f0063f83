"""Live recognition: `events`, `latency`, `soak` and `abuse`. All traffic stays on loopback."""
