"""Learning on the device: makes models trainable, and tunes them on local samples."""
