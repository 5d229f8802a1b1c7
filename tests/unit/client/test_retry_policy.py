from pupilserve.client.retry_policy import RetryPolicy


def count_attempts(policy, limit=100):
    for attempt_count in range(1, limit):
        policy.record_failure(has_progressed=False)
        if not policy.should_retry():
            return attempt_count
    return limit


def test_stream_that_was_never_accepted_is_not_retried():
    assert count_attempts(RetryPolicy(reconnect_s=3600)) == 1


def test_unready_gateways_get_eight_attempts():
    policy = RetryPolicy(reconnect_s=3600)
    policy.was_gateway_unready = True
    assert count_attempts(policy) == 8


def test_accepted_stream_is_retried_for_reconnect_s_after_its_last_progress(monkeypatch):
    now_s = 100
    monkeypatch.setattr("pupilserve.client.retry_policy.time.monotonic", lambda: now_s)
    policy = RetryPolicy(reconnect_s=30)
    policy.was_ever_accepted = True
    assert count_attempts(policy, limit=20) == 20
    now_s = 131
    assert count_attempts(policy) == 1
    policy.record_failure(has_progressed=True)
    assert policy.should_retry()
