"""From settings to a trained run: the plan, the batches, the jitted step and the loop."""
