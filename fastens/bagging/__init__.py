"""Bagging and forests: members fitted on bags of rows, and scored out of bag."""
