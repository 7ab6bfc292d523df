"""Matching of posts to fact-checked claims and confirmed posts, independently of the model."""
