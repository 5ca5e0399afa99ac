"""What answers a prompt: one reply of a model, a strategy over several, or a loop with tools."""
