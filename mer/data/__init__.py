"""From files to batches: sources, one manifest, splits, caches and the data module."""
