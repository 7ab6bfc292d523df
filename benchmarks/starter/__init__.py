"""Cross-validation of the starter model's recipe, for the tables in its model card."""
