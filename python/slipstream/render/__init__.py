"""Turns reports and profiles into text, pages, graphs and traces."""
