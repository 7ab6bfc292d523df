"""Training of a candidate model on moderators' reviews, and the checks for promoting it."""
