"""Exported vectors: file formats, nearest neighbours and probes."""
