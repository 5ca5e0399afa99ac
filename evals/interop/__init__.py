"""The logs of other tools. Each has a reader that turns it into the lines of a log of ours."""
