"""Fits that need no gradients, and so no PyTorch. Training calls them, and so does a Pi."""
