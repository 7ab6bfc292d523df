import numpy as np
import pytest

from lexgan_workers.stats import audit
from lexgan_workers.stats.audit import AuditRateLimiter, compute_audit_priority, select_sample_indices


@pytest.mark.parametrize("id_template", ["{}", "at://did:plc:abc/app.bsky.feed.post/{:x}", "é{:09}"])
def test_sample_of_consecutive_ids_has_binomial_mean_and_variance(id_template):
    indices = select_sample_indices([id_template.format(number) for number in range(100_000)], 0.05)
    block_counts = np.bincount(np.array(indices) // 256)[:-1]
    assert block_counts.mean() == pytest.approx(256 * 0.05, rel=0.05)
    assert block_counts.var() == pytest.approx(256 * 0.05 * 0.95, rel=0.25)


def test_sample_depends_only_on_the_id_and_the_rate():
    post_ids = list(map(str, range(1000)))
    indices = select_sample_indices(post_ids, 0.1)
    assert indices == [index for index in range(1000) if select_sample_indices([post_ids[index]], 0.1)]
    assert set(select_sample_indices(post_ids, 0.05)) < set(indices)
    assert select_sample_indices(post_ids, 1) == list(range(1000))
    assert select_sample_indices([], 1) == select_sample_indices(post_ids, 0) == []


@pytest.mark.parametrize(("posts_per_minute", "expected_count"), [(1000, 600), (3_000_000, 5000)])
def test_hourly_sample_is_the_configured_fraction_up_to_the_budget(
    monkeypatch, posts_per_minute, expected_count
):
    now = 0
    monkeypatch.setattr(audit.time, "monotonic", lambda: now)
    limiter = AuditRateLimiter(0.01)
    sample_counts = []
    for _ in range(6 * 60):
        now += 60
        sample_counts.append(limiter.rate * posts_per_minute)
        limiter.record_posts(posts_per_minute)
    assert sum(sample_counts[-60:]) == pytest.approx(expected_count, rel=0.02)


def test_audit_order_is_proportional_to_post_count():
    post_counts = {f"{number:016x}": 3 if number % 2 else 1 for number in range(20_000)}
    order = sorted(post_counts, key=lambda key: compute_audit_priority(key, post_counts[key]), reverse=True)
    assert np.mean([post_counts[key] == 3 for key in order[:1000]]) == pytest.approx(0.75, abs=0.04)
