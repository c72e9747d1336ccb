"""From a caller's strings to batches, to the devices, and back to answers."""
