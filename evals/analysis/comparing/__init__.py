"""From runs to verdicts: pairs, comparisons, run pairs, a comparison set, and its gate."""
