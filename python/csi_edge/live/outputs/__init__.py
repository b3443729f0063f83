"""Where the messages of `csi-live` go. None of these may hold up recognition."""
