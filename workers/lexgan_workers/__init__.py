"""The services built on the library: the Kafka stream, Ray Serve, Ray Train, local servers and the CLI."""

import os

# Ray reads this variable once, on import. Without it, a local Ray binds to the machine's network address.
if not os.environ.get("RAY_ADDRESS"):
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

# Ray also reads this on import. By default it merges similar log events of different replicas into one line.
os.environ.setdefault("RAY_DEDUP_LOGS", "0")
