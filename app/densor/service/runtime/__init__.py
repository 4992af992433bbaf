"""Admission, cache, batching and the models in memory: typed requests in, replies out."""
