"""Plans: which rows each fit trains on and which it holds out."""
