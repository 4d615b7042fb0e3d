"""From tray photos to a dataset: cropping, masks and orientation. See docs/preparing.md."""
