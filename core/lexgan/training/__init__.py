"""Model training. A recipe is a list of phases, which one loop runs on any number of workers."""
