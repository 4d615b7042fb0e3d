"""The SVG that the pages share."""
