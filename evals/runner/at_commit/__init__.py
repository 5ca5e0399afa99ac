"""Running the code of another commit, in a checkout and a process of its own."""
