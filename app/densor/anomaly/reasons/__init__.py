"""Why a record is unusual."""
