//! Charts over time. `plotters` draws them as SVG, and a layer of ours gives their values on hover.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, PreEscaped, html};
use plotters::coord::combinators::WithKeyPoints;
use plotters::coord::types::{RangedCoordf64, RangedCoordi64};
use plotters::prelude::*;

use super::cluster_filter::SERIES;
use crate::decide::capacity::Sample;
use crate::decide::timeline::Record;
use crate::model::humanize::{count, shorten};
use crate::web::pages::PageRequest;

/// Twice the usual size on the screen, since `plotters` draws in whole pixels.
const NARROW: (u32, u32) = (900, 360);
const WIDE: (u32, u32) = (2200, 520);
const LEFT: u32 = 116;
const RIGHT: u32 = 40;
const HOVER_STEPS: i32 = 48;
/// A sample that comes this much later than it covers follows a time when the hub was down.
const SLACK_SECONDS: i64 = 150;

/// These stand for classes. The style sheet gives them the theme's colours.
const GRID: RGBColor = RGBColor(1, 0, 0);
const LINE: RGBColor = RGBColor(1, 0, 1);
const PARTIAL: RGBColor = RGBColor(1, 0, 2);
const COMMIT: RGBColor = RGBColor(1, 0, 3);

type Plot<'a, 'b> =
    ChartContext<'a, SVGBackend<'b>, Cartesian2d<WithKeyPoints<RangedCoordi64>, RangedCoordf64>>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;
pub type Reading = fn(&Sample) -> Option<f64>;

pub struct Chart<'a> {
    pub request: &'a PageRequest,
    pub span: Range<Timestamp>,
    pub commits: &'a [Record],
    pub format: fn(f64) -> String,
}

/// One column of a stacked chart.
pub struct Stack {
    pub span: Range<Timestamp>,
    /// By series.
    pub values: Vec<f64>,
    pub tip: String,
    pub is_partial: bool,
}

/// Points that one line joins.
#[derive(Debug, PartialEq)]
struct Run {
    points: Vec<(i64, f64)>,
    /// They leave out some cluster.
    is_partial: bool,
}

impl Chart<'_> {
    pub fn line(&self, samples: &[Sample], read: Reading) -> Markup {
        let runs = runs(samples, read);
        let top = runs
            .iter()
            .flat_map(|it| &it.points)
            .map(|it| it.1)
            .fold(0.0, f64::max);
        let step = self.span.end.duration_since(self.span.start) / HOVER_STEPS;
        let tips = (0..HOVER_STEPS).filter_map(|at| {
            let span = self.span.start.checked_add(step * at).ok()?
                ..self.span.start.checked_add(step * (at + 1)).ok()?;
            let covers = |it: &&Sample| {
                it.time >= span.start && it.time.as_second() - it.seconds <= span.end.as_second()
            };
            let sample = samples.iter().rfind(covers);
            let mut tip = match sample.and_then(|it| Some((it, read(it)?))) {
                Some((it, value)) => format!(
                    "{}\n{}",
                    self.request.local(it.time, "%b %-d %H:%M"),
                    (self.format)(value)
                ),
                None => format!(
                    "{}\nno data",
                    self.request.local(span.start, "%b %-d %H:%M")
                ),
            };
            tip.extend(sample.filter(|it| it.clusters_unknown > 0).map(|it| {
                format!(
                    ", without {}",
                    count(it.clusters_unknown, "unknown cluster")
                )
            }));
            Some((span, tip))
        });
        self.draw(NARROW, top, self.ticks(), tips, |plot| {
            for Run { points, is_partial } in &runs {
                let points = points.iter().chain(points.last()).copied();
                match is_partial {
                    true => plot.draw_series(LineSeries::new(points, PARTIAL))?,
                    false => {
                        plot.draw_series(AreaSeries::new(points, 0.0, LINE).border_style(LINE))?
                    }
                };
            }
            Ok(())
        })
    }

    pub fn stacks(&self, stacks: &[Stack]) -> Markup {
        let top = stacks
            .iter()
            .map(|it| it.values.iter().sum())
            .fold(0.0, f64::max);
        let middles = stacks.iter().step_by(stacks.len().div_ceil(10).max(1));
        let ticks = middles.map(|it| {
            (
                i64::midpoint(it.span.start.as_second(), it.span.end.as_second()),
                it.span.start.strftime("%a %-d").to_string(),
            )
        });
        self.draw(
            WIDE,
            top,
            ticks.collect(),
            stacks.iter().map(|it| (it.span.clone(), it.tip.clone())),
            |plot| {
                for stack in stacks {
                    let (from, until) = (stack.span.start.as_second(), stack.span.end.as_second());
                    let (gap, mut base) = ((until - from) / 8, 0.0);
                    for (series, value) in stack.values.iter().enumerate() {
                        let colour = RGBColor(2, 0, series.min(SERIES) as u8)
                            .mix(if stack.is_partial { 0.45 } else { 1.0 });
                        plot.draw_series([Rectangle::new(
                            [(from + gap, base), (until - gap, base + value)],
                            colour.filled(),
                        )])?;
                        base += value;
                    }
                }
                Ok(())
            },
        )
    }

    fn draw(
        &self,
        (width, height): (u32, u32),
        top: f64,
        ticks: BTreeMap<i64, String>,
        tips: impl Iterator<Item = (Range<Timestamp>, String)>,
        series: impl Fn(&mut Plot<'_, '_>) -> Drawn,
    ) -> Markup {
        let (from, until) = (self.span.start.as_second(), self.span.end.as_second());
        let top = if top > 0.0 { top * 1.12 } else { 1.0 };
        let mut svg = String::new();
        let drawn = (|| {
            let area = SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area();
            let mut builder = ChartBuilder::on(&area);
            builder
                .margin_top(12)
                .margin_right(RIGHT)
                .x_label_area_size(48)
                .y_label_area_size(LEFT);
            let mut plot = builder.build_cartesian_2d(
                (from..until).with_key_points(ticks.keys().copied().collect()),
                0.0..top,
            )?;
            let time = |it: &i64| ticks.get(it).cloned().unwrap_or_default();
            plot.configure_mesh()
                .disable_x_mesh()
                .max_light_lines(0)
                .bold_line_style(GRID)
                .axis_style(GRID)
                .set_all_tick_mark_size(6)
                .y_labels(5)
                .y_label_formatter(&|it| (self.format)(*it))
                .x_label_formatter(&time)
                .draw()?;
            series(&mut plot)?;
            let marks = self
                .commits
                .iter()
                .filter(|it| self.span.contains(&it.time))
                .map(|it| it.time.as_second());
            plot.draw_series(marks.map(|at| PathElement::new([(at, 0.0), (at, top)], COMMIT)))?;
            area.present()
        })();
        let x = |time: Timestamp| {
            f64::from(LEFT)
                + f64::from(width - LEFT - RIGHT) * (time.as_second() - from) as f64
                    / (until - from).max(1) as f64
        };
        let tips = Vec::from_iter(tips);
        html! {
            @if let Err(error) = drawn { p .banner { "The chart cannot be drawn: " (error.to_string()) } } @else {
                svg .chart.wide[width > NARROW.0] viewBox={ "0 0 " (width) " " (height) } data-roving {
                    g aria-hidden="true" { (PreEscaped(svg)) }
                    @for (at, (span, tip)) in tips.iter().enumerate() {
                        rect .hover x=(x(span.start).round()) width=((x(span.end) - x(span.start)).ceil()) height=(height - 48) role="img"
                            tabindex=(i8::from(at + 1 == tips.len()) - 1) aria-label={ (tip) (self.commits_in(span)) } {}
                    }
                }
            }
        }
    }

    fn commits_in(&self, span: &Range<Timestamp>) -> String {
        let commits = self.commits.iter().filter(|it| span.contains(&it.time));
        commits
            .take(3)
            .map(|it| format!("\nCommit {}", shorten(&it.summary, 60)))
            .collect()
    }

    /// At round times of the reader's day.
    fn ticks(&self) -> BTreeMap<i64, String> {
        let (minutes, format) = match self.span.end.duration_since(self.span.start).as_hours() {
            ..=2 => (15, "%H:%M"),
            3..=36 => (6 * 60, "%H:%M"),
            37..=240 => (24 * 60, "%a"),
            _ => (7 * 24 * 60, "%b %-d"),
        };
        let midnight = self
            .span
            .start
            .to_zoned_datetime(self.request.zone.clone())
            .date()
            .at(0, 0, 0, 0);
        let ticks = midnight
            .series(jiff::Span::new().minutes(minutes))
            .filter_map(|it| self.request.zone.to_timestamp(it).ok());
        let ticks = ticks
            .take_while(|it| *it < self.span.end)
            .filter(|it| *it >= self.span.start);
        ticks
            .map(|it| (it.as_second(), self.request.local(it, format)))
            .collect()
    }
}

/// A line with no axes, over the last week.
pub fn sparkline(samples: &[Sample], read: Reading, now: Timestamp) -> Markup {
    let recent = &samples[samples
        .partition_point(|it| now.duration_since(it.time) > SignedDuration::from_hours(7 * 24))..];
    let runs = runs(recent, read);
    let points = || runs.iter().flat_map(|it| &it.points);
    let (first, top) = (
        points().next().map_or(0, |it| it.0),
        points().map(|it| it.1).fold(f64::MIN_POSITIVE, f64::max),
    );
    let point = |(time, value): &(i64, f64)| {
        format!(
            "{:.0},{:.0} ",
            300.0 * (time - first) as f64 / (now.as_second() - first).max(1) as f64,
            62.0 - 60.0 * value / top
        )
    };
    html! {
        @if points().count() > 1 {
            svg .spark viewBox="0 0 300 64" preserveAspectRatio="none" aria-hidden="true" {
                @for run in &runs { polyline .partial[run.is_partial] points=(String::from_iter(run.points.iter().map(point))) {} }
            }
        }
    }
}

/// A line breaks where the hub was down, and where some cluster became unknown or came back.
fn runs(samples: &[Sample], read: Reading) -> Vec<Run> {
    let joins = |a: &Sample, b: &Sample| {
        b.time.duration_since(a.time).as_secs() - b.seconds <= SLACK_SECONDS
            && (a.clusters_unknown > 0, read(a).is_some())
                == (b.clusters_unknown > 0, read(b).is_some())
    };
    let run = |part: &[Sample]| Run {
        points: part
            .iter()
            .filter_map(|it| Some((it.time.as_second(), read(it)?)))
            .collect(),
        is_partial: part.iter().any(|it| it.clusters_unknown > 0),
    };
    samples
        .chunk_by(joins)
        .map(run)
        .filter(|it| !it.points.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_where_the_hub_was_down_or_a_cluster_was_unknown() {
        let sample = |(minute, clusters_unknown): (i64, usize)| Sample {
            time: Timestamp::from_second(minute * 60).unwrap(),
            seconds: 60,
            clusters_unknown,
            ..Sample::default()
        };
        let samples = [(0, 0), (1, 0), (10, 0), (11, 1), (12, 1), (13, 0)].map(sample);
        let found = runs(&samples, |_| Some(1.0))
            .into_iter()
            .map(|it| (it.points.len(), it.is_partial));
        assert_eq!(
            Vec::from_iter(found),
            [(2, false), (1, false), (2, true), (1, false)]
        );
    }
}
