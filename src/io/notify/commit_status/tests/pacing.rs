//! What is due, and when.

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

use super::super::git_host::{PostError, retry_after};
use super::super::posted::{PostedStatuses, sendable};
use super::*;

/// 2030-01-07T12:00:00Z.
const START: i64 = 1_894_017_600;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(START + second).unwrap()
}

/// The second at which a status may be sent: 0 for at once.
fn due(posted: &PostedStatuses, status: &CommitStatus) -> Option<i64> {
    let (_, time) = posted.next(std::slice::from_ref(status))?;
    Some((time.as_second() - START).max(0))
}

fn refused(status: u16, retry_after: Option<u64>) -> PostError {
    PostError::Refused {
        status: StatusCode::from_u16(status).unwrap(),
        retry_after: retry_after.map(std::time::Duration::from_secs),
    }
}

#[test]
fn a_new_state_goes_at_once_a_new_description_later_and_the_same_never() {
    let mut posted = PostedStatuses::default();
    posted.sent(&status('a', Pending, "1 of 9"), at(0));
    assert_eq!(due(&posted, &status('a', Pending, "1 of 9")), None);
    assert_eq!(due(&posted, &status('a', Pending, "2 of 9")), Some(30));
    assert_eq!(due(&posted, &status('a', Running, "1 of 9")), Some(0));
    assert_eq!(due(&posted, &status('b', Pending, "1 of 9")), Some(0));
}

#[test]
fn a_year_of_ceaseless_change_takes_a_third_of_githubs_limit_and_the_end_is_told_at_once() {
    for states in [[Running, Running], [Pending, Running]] {
        let (mut posted, mut posts, mut second) = (PostedStatuses::default(), 0, 0);
        while second < 365 * 24 * 3600 && posts < 1000 {
            let next = status('a', states[posts % 2], &posts.to_string());
            second = second.max(due(&posted, &next).unwrap());
            posted.sent(&next, at(second));
            posts += 1;
        }
        assert!(posts < 333, "{posts}");
        assert_eq!(due(&posted, &status('a', Failure, "")), Some(0));
    }
}

#[test]
fn an_outage_backs_off_for_every_commit_and_obeys_the_server() {
    let (mut posted, first) = (PostedStatuses::default(), status('a', Running, ""));
    let mut wait_after = |error: PostError| {
        posted.failed(&first, &error, at(0));
        due(&posted, &status('b', Success, "")).unwrap()
    };
    let waits = [(); 8].map(|()| wait_after(refused(503, None)));
    assert_eq!(waits, [1, 2, 4, 8, 16, 32, 60, 60]);
    assert_eq!(wait_after(refused(429, Some(600))), 600);
    assert_eq!(wait_after(refused(403, Some(u64::MAX))), 3600);
    assert_eq!(wait_after(refused(429, Some(0))), 60);
}

#[test]
fn a_commit_that_the_server_lacks_delays_no_other() {
    let (mut posted, gone) = (PostedStatuses::default(), status('a', Running, ""));
    (0..20).for_each(|_| posted.failed(&gone, &refused(422, None), at(0)));
    assert_eq!(due(&posted, &gone), Some(3600));
    assert_eq!(due(&posted, &status('a', Superseded, "")), Some(0));
    let truth = [gone, status('b', Running, "")];
    assert_eq!(posted.next(&truth).unwrap().0, &truth[1]);
    assert!(
        posted
            .error()
            .unwrap()
            .starts_with("for commit aaaaaaa, it answered 422")
    );
    posted.tidy(&truth[1..]);
    assert_eq!(posted.error(), None);
}

#[test]
fn a_post_that_may_have_arrived_is_put_right() {
    let (mut posted, running) = (PostedStatuses::default(), status('a', Running, ""));
    posted.sent(&running, at(0));
    let silence = PostError::NoAnswer("no answer in time".into());
    posted.failed(&status('a', Failure, ""), &silence, at(0));
    assert_eq!(due(&posted, &running), Some(1));
}

#[test]
fn only_the_oldest_of_the_past_commits_are_forgotten() {
    let mut posted = PostedStatuses::default();
    let numbered = |number: i64| CommitStatus {
        commit: format!("{number:040}"),
        ..status('0', Success, "")
    };
    (0..300).for_each(|number| posted.sent(&numbered(number), at(number)));
    posted.tidy(&[numbered(0)]);
    let is_kept = |number| due(&posted, &numbered(number)).is_none();
    assert_eq!([0, 99, 100, 299].map(is_kept), [true, false, true, true]);
}

#[test]
fn only_commits_are_sent_each_once_on_one_line_that_fits() {
    let named = |commit: String| CommitStatus {
        commit,
        ..status('0', Success, "")
    };
    let sent = sendable(&[
        named("folder".into()),
        named("c".repeat(40) + "-dirty"),
        status('a', Running, "two\n  lines"),
        status('a', Failure, "again"),
        status('b', Failure, &"é".repeat(141)),
    ]);
    let cut = "é".repeat(139) + "…";
    assert_eq!(
        sent,
        [
            status('a', Running, "two lines"),
            status('b', Failure, &cut)
        ]
    );
}

#[test]
fn a_server_can_ask_for_a_wait_in_three_ways() {
    let reset = ("x-ratelimit-reset", "1894017900");
    for (headers, seconds) in [
        (&[("retry-after", "7")][..], Some(7)),
        (
            &[("retry-after", "Mon, 07 Jan 2030 12:01:00 GMT")],
            Some(60),
        ),
        (&[("x-ratelimit-remaining", "0"), reset], Some(300)),
        (&[("x-ratelimit-remaining", "9"), reset], None),
        (&[("retry-after", "soon")], None),
    ] {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let asked = retry_after(&HeaderMap::from_iter(headers), at(0));
        assert_eq!(asked, seconds.map(std::time::Duration::from_secs));
    }
}
