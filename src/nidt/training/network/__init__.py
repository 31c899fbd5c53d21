"""Training the informing network. This is the only part of fitting that imports torch."""
