"""Persistent state outside Kafka: the model store (models, archive, reports) and the Redis caches."""
