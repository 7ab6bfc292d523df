"""Kafka clients: administration, group and groupless consumers, and transactional publishing."""
