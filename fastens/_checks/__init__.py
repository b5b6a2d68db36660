"""Argument checks whose errors name the argument, the row and the cause."""
