"""Finding the answer in a reply. Checks, votes and judges share these readers."""
