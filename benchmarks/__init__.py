"""Speed and memory targets, measured beside the peers."""
