"""Files in, kinds inferred, raw values to numbers and back."""
