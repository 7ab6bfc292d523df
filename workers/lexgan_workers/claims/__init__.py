"""The topic of fact-checked claims, and the thread that applies it to a replica."""
