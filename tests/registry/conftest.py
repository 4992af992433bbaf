from tests.stores import bucket, store

__all__ = ["bucket", "store"]
