use jiff::Timestamp;
use serde_json::{Value, json};

use super::message::{Message, Status};
use super::state::{AlertState, MAX_UNSENT};
use super::*;
use crate::model::humanize::list;

const CLEAR_AFTER: i64 = 120;

/// A state with a clock, and a store that has only what the state asked to have saved.
struct Rig {
    state: AlertState,
    saved: String,
    reports: Reports,
    least: Severity,
    second: i64,
    sent: Vec<Message>,
}

impl Rig {
    fn new() -> Self {
        Self {
            state: AlertState::default(),
            saved: "{}".into(),
            reports: Reports::default(),
            least: Severity::Warning,
            second: 0,
            sent: Vec::new(),
        }
    }

    /// One whose clusters `a` and `b` have the cause `x`, and that has told of it.
    fn firing() -> Self {
        let mut rig = Self::new();
        rig.has("a", &["x"]).has("b", &["x"]);
        assert_eq!(rig.run(5), ["firing error x in a and b"]);
        rig
    }

    fn report(&mut self, cluster: &str, report: Option<Report>) -> &mut Self {
        let source = Source::Cluster(cluster.into());
        self.reports.sources.insert(source, report);
        self
    }

    /// A cause that ends in `?` is a warning.
    fn sees(&mut self, cluster: &str, sight: Coverage, causes: &[&str]) -> &mut Self {
        let problems = causes.iter().map(|cause| problem(cause)).collect();
        self.report(
            cluster,
            Some(Report {
                sight,
                problems,
                explained: [].into(),
            }),
        )
    }

    fn has(&mut self, cluster: &str, causes: &[&str]) -> &mut Self {
        self.sees(cluster, Coverage::ALL, causes)
    }

    fn restart(&mut self) -> &mut Self {
        self.state = AlertState::default();
        self.state
            .inherit(serde_json::from_str(&self.saved).unwrap());
        self.reports
            .sources
            .values_mut()
            .for_each(|report| *report = None);
        self
    }

    /// Lets time pass while the receiver takes nothing. Gives how many messages were dropped.
    fn wait(&mut self, seconds: i64) -> usize {
        let mut dropped = 0;
        for _ in 0..seconds {
            self.second += 1;
            let now = Timestamp::from_second(self.second).unwrap();
            let step = (self.state).advance(&self.reports, self.least, Timing::default(), now);
            if step.must_save {
                self.saved = json!(self.state).to_string();
            }
            dropped += step.dropped;
        }
        dropped
    }

    fn run(&mut self, seconds: i64) -> Vec<String> {
        self.wait(seconds);
        let mut lines = Vec::new();
        while let Some(message) = self.state.next_unsent().cloned() {
            self.state.settle(&message.id);
            let (status, severity) = (name_of(message.status), name_of(message.severity));
            lines.push(format!("{status} {severity} {}", message.summary()));
            self.sent.push(message);
        }
        if !lines.is_empty() {
            self.saved = json!(self.state).to_string();
        }
        lines
    }

    #[track_caller]
    fn is_quiet(&mut self, seconds: i64) -> &mut Self {
        assert_eq!(list(self.run(seconds), 9), "");
        self
    }
}

fn problem(cause: &str) -> Problem {
    let warning = cause.strip_suffix('?');
    Problem {
        cause: warning.unwrap_or(cause).into(),
        code: "at-limit".into(),
        severity: warning.map_or(Severity::Error, |_| Severity::Warning),
        object: "NodePool/web".into(),
        message: "it is full".into(),
        evidence: Vec::new(),
        headline: "Something is wrong".into(),
        advice: String::new(),
    }
}

fn all_but(part: &str) -> Coverage {
    Coverage::AllBut([part.to_owned()].into())
}

#[test]
fn a_cause_is_told_once_however_it_spreads_and_once_when_it_has_gone_everywhere() {
    let mut rig = Rig::new();
    rig.has("a", &["x", "x"]).is_quiet(1).has("b", &["x"]);
    assert_eq!(rig.run(2), ["firing error x in a and b"]);
    rig.has("c", &["x"]).is_quiet(600);
    rig.has("a", &[]).has("b", &[]).is_quiet(600);
    assert_eq!(rig.state.firing("")[0].clusters, ["c"]);
    rig.has("c", &[]).is_quiet(CLEAR_AFTER);
    assert_eq!(rig.run(1), ["resolved error x in a, b and c"]);
    rig.is_quiet(600).has("a", &["x"]);
    assert_eq!(rig.run(5), ["firing error x in a"]);

    let [first, end, again] = &rig.sent[..] else {
        panic!()
    };
    assert!(first.key == end.key && end.key == again.key);
    assert!(first.id != end.id && first.id != again.id);
}

#[test]
fn a_blip_is_not_told_and_flapping_is_one_alert() {
    Rig::new()
        .has("a", &["x"])
        .is_quiet(1)
        .has("a", &[])
        .is_quiet(600);
    let mut rig = Rig::firing();
    rig.has("b", &[]);
    for _ in 0..10 {
        rig.has("a", &[]).is_quiet(CLEAR_AFTER - 1);
        rig.has("a", &["x"]).is_quiet(5);
    }
}

#[test]
fn a_restart_tells_nothing_anew_and_clears_nothing_until_every_cluster_has_answered() {
    let mut rig = Rig::firing();
    rig.has("late", &["x"]).is_quiet(1);
    rig.restart().is_quiet(600).has("a", &["x"]).is_quiet(600);
    rig.has("a", &[]).has("b", &[]).is_quiet(600);
    rig.restart()
        .is_quiet(600)
        .has("late", &[])
        .is_quiet(CLEAR_AFTER);
    assert_eq!(rig.run(1), ["resolved error x in a, b and late"]);
}

#[test]
fn only_a_cluster_that_is_seen_as_well_as_before_can_clear() {
    let mut rig = Rig::new();
    rig.sees("a", all_but("pods"), &["x"]).run(5);
    rig.sees("a", all_but("claims"), &[]).is_quiet(600);
    rig.sees("a", Coverage::Nothing, &["unreachable"]);
    assert_eq!(rig.run(600), ["firing error unreachable in a"]);
    rig.sees("a", all_but("pods"), &[]);
    let cleared = ["resolved error unreachable in a", "resolved error x in a"];
    assert_eq!(rig.run(600), cleared);
}

#[test]
fn what_was_told_does_not_clear_because_its_cause_has_come_to_light() {
    let only = |cause: &str| {
        let code = cause.split(':').next().unwrap().into();
        let problems = vec![Problem {
            code,
            ..problem(cause)
        }];
        Some(Report {
            sight: Coverage::ALL,
            problems,
            explained: ["pods-pending:unanswered".into()].into(),
        })
    };
    let mut rig = Rig::new();
    rig.report("a", only("pods-pending:unanswered")).run(5);
    rig.report("a", only("registration-failing:general"));
    assert_eq!(
        rig.run(600),
        ["firing error registration-failing:general in a"]
    );
    assert_eq!(rig.has("a", &[]).run(600).len(), 2);
}

#[test]
fn a_cluster_that_leaves_the_fleet_takes_its_problems_along() {
    let mut rig = Rig::firing();
    rig.reports.sources.clear();
    assert_eq!(rig.run(600), ["resolved error x in a and b"]);
}

#[test]
fn each_receiver_hears_only_what_reaches_its_severity() {
    let (mut chat, mut pager) = (Rig::new(), Rig::new());
    pager.least = Severity::Error;
    assert_eq!(chat.has("a", &["x?"]).run(5), ["firing warning x in a"]);
    pager.has("a", &["x?"]).is_quiet(5);
    for rig in [&mut chat, &mut pager] {
        assert_eq!(rig.has("a", &["x"]).run(5), ["firing error x in a"]);
    }
    chat.has("a", &["x?"])
        .is_quiet(600)
        .has("a", &["x"])
        .is_quiet(600);
    assert_eq!(pager.has("a", &["x?"]).run(600), ["resolved error x in a"]);

    // To Alertmanager, the warning is another alert, which must end.
    let now = Timestamp::from_second(10).unwrap();
    let body = Format::Alertmanager.body(&chat.sent[1], None, now);
    let ends = |alert: &Value| json!([alert["labels"]["severity"], alert["endsAt"]]);
    assert_eq!(ends(&body[0]), json!(["warning", "1970-01-01T00:00:10Z"]));
    assert_eq!(ends(&body[1]), json!(["error", "1970-01-01T01:00:10Z"]));
}

#[test]
fn a_receiver_that_was_down_throughout_hears_both_in_order_even_after_a_restart() {
    let mut rig = Rig::new();
    rig.has("a", &["x"]).wait(5);
    let id = rig.state.next_unsent().unwrap().id.clone();
    rig.has("a", &[]).wait(600);
    assert_eq!(
        rig.restart().run(1),
        ["firing error x in a", "resolved error x in a"]
    );
    assert_eq!(rig.sent[0].id, id);
}

#[test]
fn what_waits_for_a_receiver_is_bounded() {
    let causes: Vec<_> = (0..MAX_UNSENT + 7).map(|n| n.to_string()).collect();
    let causes: Vec<_> = causes.iter().map(String::as_str).collect();
    let mut rig = Rig::new();
    assert_eq!(rig.has("a", &causes).wait(3), 7);
    assert_eq!(rig.run(0).len(), MAX_UNSENT);
}

#[test]
fn slack_gets_text_from_clusters_as_plain_text_within_its_limits() {
    let markup = "<!channel> <https://example.com|click> *bold* @here";
    let mut message = Rig::firing().sent.remove(0);
    message.cause = markup.into();
    message.findings[0].message = markup.into();
    message.findings[1].message = "&".repeat(9_000);
    let dashboard = "http://localhost/".parse().unwrap();
    for status in [Status::Firing, Status::Resolved] {
        message.status = status;
        message.ends_at = (status == Status::Resolved).then_some(message.starts_at);
        let mut body = Format::Slack.body(&message, Some(&dashboard), message.starts_at);
        let blocks = body["blocks"].as_array_mut().unwrap();
        let footer = blocks.pop().unwrap();
        assert_eq!(
            footer["elements"][1]["text"],
            "<http://localhost/|Open the dashboard>"
        );
        for block in blocks {
            assert_eq!(block["text"]["type"], "plain_text");
            assert!(block["text"]["text"].as_str().unwrap().chars().count() <= 3_000);
        }
        assert_eq!(body["mrkdwn"], false);
        let text = body.to_string();
        assert!(
            text.contains("&lt;!channel&gt;") && !text.contains(['<', '>']),
            "{text}"
        );
    }
}
