"""Pictures of ensembles and their scores. Each function takes `ax=` and returns it."""
