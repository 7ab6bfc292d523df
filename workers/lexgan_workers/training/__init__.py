"""Data loading, distributed training with Ray Train, and the retraining job."""
