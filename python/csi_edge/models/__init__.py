"""The networks and their registry. `registry`, `settings` and `recipes` import no PyTorch."""
