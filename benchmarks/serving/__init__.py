"""The HTTP service against its peers, and against itself under load."""
