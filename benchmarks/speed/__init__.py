"""Speed benchmarks of the library, the commands and training. `library` needs the `peers` extra."""
