"""How well default settings forecast: the tasks, the peers and the walk-forward score."""
