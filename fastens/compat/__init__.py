"""Other libraries' names on fastens' code. Adapters translate and need no peer installed."""
