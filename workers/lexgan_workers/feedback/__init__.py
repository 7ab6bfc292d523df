"""The feedback topic: publishing reviews, applying them in replicas, and removing deleted text."""
