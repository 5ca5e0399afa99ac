"""From runs to verdicts: pairs, comparisons, matchups, a suite, and its gate."""
