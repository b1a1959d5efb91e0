use serde_json::json;

use super::*;

/// A Tuesday, at 19:00 of the Monday in California.
const NOW: &str = "2026-12-15T03:00:00Z";

fn complaint(status: u16, headers: &[(&'static str, &str)], error: Value) -> Complaint {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    Complaint::new(status, &headers.collect(), &json!({"error": error}), NOW.parse().unwrap())
}

fn reset_of(status: u16, headers: &[(&'static str, &str)], error: Value) -> String {
    match complaint(status, headers, error).kind() {
        Kind::Limit(Some(time)) => time.to_string(),
        Kind::Limit(None) => "unknown".into(),
        _ => "no limit".into(),
    }
}

#[test]
fn a_limit_resets_when_its_provider_says() {
    let own = "You have reached your specified API usage limits. You will regain access on 2027-02-01 at 00:00 UTC.";
    assert_eq!(reset_of(400, &[], json!({"message": own})), "2027-02-01T00:00:00Z");
    for code in ["enforced_spend_limit_reached", "project_spend_limit_exceeded"] {
        let error = json!({"code": code, "type": "insufficient_quota"});
        assert_eq!(reset_of(429, &[], error), "2027-01-01T00:00:00Z");
    }
    let details =
        json!([{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, {"retryDelay": "9s"}]);
    assert_eq!(reset_of(429, &[], json!({"details": details})), "2026-12-15T08:00:00Z");
    let free = json!({"message": "Rate limit exceeded: free-models-per-day"});
    let header = [("x-ratelimit-reset", "1797310800000")];
    assert_eq!(reset_of(429, &header, free.clone()), "2026-12-15T05:00:00Z");
    assert_eq!(reset_of(429, &[], free), "2026-12-16T00:00:00Z");
    let weekly = json!({"message": "Key limit exceeded (weekly limit)"});
    assert_eq!(reset_of(403, &[], weekly), "2026-12-21T00:00:00Z");
    let plan = json!({"type": "usage_limit_reached", "resets_in_seconds": 60});
    assert_eq!(reset_of(429, &[], plan), "2026-12-15T03:01:00Z");
    assert_eq!(reset_of(429, &[("retry-after", "3600")], json!({})), "2026-12-15T04:00:00Z");
    let prose = json!({"message": "Tokens per day. Please try again in 1h2m3s. Need more?"});
    assert_eq!(reset_of(429, &[], prose), "2026-12-15T04:02:03Z");
    let shared = json!({"code": "subscription_sharing_usage_limit_exceeded"});
    assert_eq!(reset_of(500, &[], shared), "unknown");
}

#[test]
fn a_short_pause_is_no_limit() {
    let details =
        json!([{"violations": [{"quotaId": "RequestsPerMinute"}]}, {"retryDelay": "7.5s"}]);
    for (error, millis) in [
        (json!({"details": details}), 7_500),
        (json!({"message": "Please try again in 120ms."}), 120),
        (json!({"message": "Try again in 20 seconds."}), 20_000),
    ] {
        let complaint = complaint(429, &[], error);
        assert!(matches!(complaint.kind(), Kind::RateLimit));
        assert_eq!(complaint.pause, Some(Duration::from_millis(millis)));
    }
}

#[test]
fn credit_keys_and_overflow_are_known_by_their_words() {
    let kind = |status, message: &str| complaint(status, &[], json!({"message": message})).kind();
    assert!(matches!(kind(400, "Your credit balance is too low"), Kind::NoCredit));
    assert!(matches!(kind(403, "Your API key has been disabled"), Kind::WrongKey));
    assert!(matches!(kind(400, "This organization has been disabled."), Kind::WrongKey));
    assert!(matches!(kind(429, "credit_balance_exhausted"), Kind::NoCredit));
    assert!(matches!(kind(403, "Key limit exceeded (total limit)"), Kind::NoCredit));
    assert!(matches!(kind(400, "API key not valid."), Kind::WrongKey));
    assert!(matches!(kind(403, "This model is not open to you"), Kind::Forbidden));
    assert!(matches!(kind(403, "misalignment_policy_violation"), Kind::Policy));
    for words in [
        "The tokens to keep are greater than the context length",
        "the model is loaded with context length of only 4096",
        "This model's maximum prompt length is 131072",
        "Your request exceeded model token limit",
        "Input is too long for requested model.",
    ] {
        assert!(matches!(kind(400, words), Kind::Overflow), "{words}");
    }
}
