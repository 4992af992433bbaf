"""Networks map the variables already known to the parameters of the next."""
