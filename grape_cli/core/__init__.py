"""Errors, limits, files, caching and text utilities that every other package uses."""
