"""The run folder, its format version and its checkpoints: the only place that knows orbax."""
