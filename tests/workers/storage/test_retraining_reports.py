import json

from lexgan.retraining.check_result import CheckResult
from lexgan_workers.storage.object_store import ObjectStore
from lexgan_workers.storage.retraining_reports import RetrainingReport, has_tried_inputs, write_report


def test_a_report_is_stored_under_the_format_keys_and_found_by_its_inputs(tmp_path):
    object_store = ObjectStore(str(tmp_path), [])
    report = RetrainingReport(
        outcome="refused",
        live_version="v1",
        candidate_version="v2",
        inputs_digest="digest",
        checks=[CheckResult("recall", False, "lower")],
    )

    path = tmp_path / write_report(object_store, report)

    expected_keys = ["format", "outcome", "live", "candidate", "inputs", "checks", "written"]
    assert list(json.loads(path.read_text())) == expected_keys
    assert has_tried_inputs(object_store, "digest", live_version="v1")
    assert not has_tried_inputs(object_store, "digest", live_version="v3")
    assert not has_tried_inputs(object_store, "other", live_version="v1")
