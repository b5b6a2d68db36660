"""Local threads, and the process-wide state that they share."""
