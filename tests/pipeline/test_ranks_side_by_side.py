"""Four CPU ranks stand in for four GPUs."""
