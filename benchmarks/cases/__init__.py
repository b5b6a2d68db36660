"""Each module here lists its cases in `CASES`."""
