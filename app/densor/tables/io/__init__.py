"""Bytes to frames and back: formats, sources and writing."""
