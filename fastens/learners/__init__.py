"""Fits and queries any learner, ours or another library's, through one protocol."""
