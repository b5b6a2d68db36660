"""The one door for data: what users pass becomes a `Dataset` here, and nowhere else."""
