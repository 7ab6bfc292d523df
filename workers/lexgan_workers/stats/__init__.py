"""The audit sample, the counts of spreading stories, and the statistics of verdicts and reviews."""
