"""The ways in which a record can be unusual, each as one number."""
