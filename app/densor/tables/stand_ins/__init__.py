"""Made-up values for what a model must not remember: people, keys, free text and rare labels."""
