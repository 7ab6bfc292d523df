"""Local Kafka and Redis servers that need neither root nor containers."""
