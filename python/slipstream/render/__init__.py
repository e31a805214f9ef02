"""Turns reports and profiles into pages, graphs and traces."""
