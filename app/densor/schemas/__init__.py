"""Types that every layer shares: requests, answers, options and errors."""
