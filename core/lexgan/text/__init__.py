"""Text normalisation, tokenisation and TF-IDF search, without torch."""
