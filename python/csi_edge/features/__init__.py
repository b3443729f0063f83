"""From streams to network input: the input description, windowing and preprocessing."""
