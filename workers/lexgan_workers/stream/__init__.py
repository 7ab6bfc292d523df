"""The stream processor, which turns input records into verdicts, with its checks and statistics."""
