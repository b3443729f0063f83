"""The page of `csi-live --web`."""
