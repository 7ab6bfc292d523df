"""Times `Moderator.moderate` on request. It imports only lexgan's public names, so it runs on any commit.

Each line of standard input is the JSON array [texts, batch_size]. Each response is [seconds, flagged_count].
The optional argument is a file of claims to load.
"""

import json
import sys
import time

from lexgan import Moderator


def main() -> None:
    moderator = Moderator.load()
    for claims_path in sys.argv[1:]:
        from lexgan.datasets.claim_files import read_claims
        from lexgan.feeds.files import raise_rejection

        moderator.set_claims(read_claims(claims_path, raise_rejection))
    for line in sys.stdin:
        texts, batch_size = json.loads(line)
        seconds = 0.0
        flagged_count = 0
        for start_index in range(0, len(texts), batch_size):
            batch = texts[start_index : start_index + batch_size]
            start_time = time.perf_counter()
            verdicts = moderator.moderate(batch)
            seconds += time.perf_counter() - start_time
            flagged_count += sum(verdict.decision == "flagged" for verdict in verdicts)
        print(json.dumps([seconds, flagged_count]), flush=True)


if __name__ == "__main__":
    main()
