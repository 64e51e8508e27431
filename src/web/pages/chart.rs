//! A line over time, as inline SVG.

use std::fmt::Write;

use jiff::Timestamp;
use maud::{Markup, html};

use crate::decide::capacity::Sample;

const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 100.0;
/// A sample that comes this much later than it covers follows a time when the hub was down.
const SLACK_SECONDS: i64 = 150;

pub struct Chart<'a> {
    title: &'a str,
    unit: &'a str,
    span: Option<(Timestamp, Timestamp)>,
    /// Each with whether the line is broken before it.
    points: Vec<(Timestamp, f64, bool)>,
}

impl<'a> Chart<'a> {
    pub fn new(
        title: &'a str,
        unit: &'a str,
        samples: &[Sample],
        read: fn(&Sample) -> Option<f64>,
    ) -> Self {
        let (mut points, mut last) = (Vec::new(), None);
        for sample in samples {
            let gap = last.map(|last| sample.time.duration_since(last).as_secs() - sample.seconds);
            let is_broken = gap.is_none_or(|gap| gap > SLACK_SECONDS);
            points.extend(read(sample).map(|value| (sample.time, value, is_broken)));
            last = read(sample).map(|_| sample.time);
        }
        let span = samples
            .first()
            .zip(samples.last())
            .map(|(first, last)| (first.time, last.time));
        Self {
            title,
            unit,
            span,
            points,
        }
    }

    /// A point that stands alone is a line of no length, which its round cap makes a dot.
    fn path(&self, (from, until): (Timestamp, Timestamp), top: f64) -> String {
        let seconds = until.duration_since(from).as_secs_f64().max(1.0);
        let mut path = String::new();
        for (time, value, is_broken) in &self.points {
            let x = WIDTH - WIDTH * until.duration_since(*time).as_secs_f64() / seconds;
            let y = HEIGHT - HEIGHT * value / top.max(f64::MIN_POSITIVE);
            let _ = match is_broken {
                true => write!(path, "M{x:.1} {y:.1}h0"),
                false => write!(path, "L{x:.1} {y:.1}"),
            };
        }
        path
    }

    fn show(&self, value: f64) -> String {
        let scale = if value < 100.0 { 100.0 } else { 1.0 };
        format!("{}{}", (value * scale).round() / scale, self.unit)
    }
}

impl maud::Render for Chart<'_> {
    fn render(&self) -> Markup {
        let top = self.points.iter().map(|point| point.1).fold(0.0, f64::max);
        let when = |time: Timestamp| time.strftime("%b %-d %H:%M").to_string();
        html! {
            figure .card.chart {
                figcaption { (self.title) }
                @match self.points.last().zip(self.span) {
                    None => p .quiet { "Nothing is known for this time." },
                    Some((last, span)) => {
                        p { strong { (self.show(last.1)) } " " span .quiet { "peak " (self.show(top)) } }
                        svg viewBox={ "-3 -3 " (WIDTH + 6.0) " " (HEIGHT + 6.0) } aria-hidden="true" {
                            path .axis d={ "M0 " (HEIGHT) "h" (WIDTH) } {}
                            path d=(self.path(span, top)) {}
                        }
                        p .ends.quiet { span { (when(span.0)) } span { (when(span.1)) " UTC" } }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_breaks_where_the_hub_was_down() {
        let sample = |minute: i64, nodes| Sample {
            time: Timestamp::from_second(minute * 60).unwrap(),
            seconds: 60,
            nodes,
            ..Sample::default()
        };
        let samples = [sample(0, 0), sample(1, 2), sample(10, 4)];
        let chart = Chart::new("Nodes", "", &samples, |it| Some(it.nodes as f64));
        let path = chart.path(chart.span.unwrap(), 4.0);
        assert_eq!(path, "M0.0 100.0h0L40.0 50.0M400.0 0.0h0");
    }
}
