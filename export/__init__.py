"""From a trained network to model files, and the check that they still answer as it does."""
