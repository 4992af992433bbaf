from tests.stores import bucket, postgres_url, store

__all__ = ["bucket", "postgres_url", "store"]
