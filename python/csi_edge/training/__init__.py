"""Training, run folders and evaluation. `run` and `configuration` import no PyTorch."""
