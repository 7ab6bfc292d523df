"""A model's decision thresholds, and the rule that turns scores into decisions."""

from typing import Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import fields

from lexgan.array_types import BoolArray, Float64Array

Decision = Literal["flagged", "anomalous", "passed"]


class DecisionMasks(NamedTuple):
    """The decisions of a batch. The masks are disjoint, and a post in neither has passed."""

    flagged: BoolArray
    anomalous: BoolArray


class Thresholds(Struct, frozen=True, omit_defaults=True):
    """The content of `thresholds.json`. The model version depends on its JSON keys and their order.

    Attributes:
        rumor: A post that is not anomalous is flagged if its rumor score exceeds this.
        anomaly: A post is anomalous if its anomaly score exceeds this.
        review_share: The fraction of a feed that calibration aimed to flag, or None if uncalibrated.
        expected_flagged_rate: The expected fraction of flagged posts. The default is the rate that training
            targets on everyday posts.
        expected_anomalous_rate: The expected fraction of anomalous posts, with a default chosen likewise.
    """

    rumor: float
    anomaly: float
    review_share: float | None = None
    expected_flagged_rate: float = field(default=0.007, name="flagged_share")
    expected_anomalous_rate: float = field(default=0.007, name="anomalous_share")

    def validate_values(self) -> None:
        """Raise RuntimeError if a field is outside [0, 1]."""
        for field_info in fields(self):
            value = getattr(self, field_info.name)
            if value is not None and not 0 <= value <= 1:
                raise RuntimeError(f"the thresholds' {field_info.encode_name} {value} is not between 0 and 1")

    def decide(self, rumor_score: float, anomaly_score: float) -> Decision:
        """Return the decision for one post. Anomalous takes precedence over flagged."""
        if anomaly_score > self.anomaly:
            return "anomalous"
        return "flagged" if rumor_score > self.rumor else "passed"

    def decide_batch(self, rumor_scores: Float64Array, anomaly_scores: Float64Array) -> DecisionMasks:
        """Apply the rule of `decide` to arrays of shape `[post_count]`."""
        anomalous = anomaly_scores > self.anomaly
        flagged = (rumor_scores > self.rumor) & ~anomalous
        return DecisionMasks(flagged, anomalous)
