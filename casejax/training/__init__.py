"""The jitted step, the loop and the mesh."""
