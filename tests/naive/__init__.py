"""Textbook definitions, written for clarity. They import nothing from fastens."""
