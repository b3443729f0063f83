"""Finding what repeats in unlabelled recordings, and making a model that follows it."""
