"""From a capture's streams to raw windows: choosing, masking, aligning and resampling."""
