"""`eval=checks`: rows that each say what their replies must meet."""
