"""The review queue and the review history: views of Kafka's topics, indexed by SQLite."""
