//! A list that the URL sorts, filters and pages, and that can be saved as CSV.
//!
//! For the list `nodes`, the parameters are `nodes.q` (words in any column of text), `nodes.COLUMN` (an
//! exact value), `nodes.sort` (a column, with `-` for descending), `nodes.page` and `csv=nodes`.

use std::borrow::Cow;
use std::cmp::Ordering;

use jiff::Timestamp;
use maud::{Markup, Render, html};
use rayon::prelude::*;

use super::text::{dollars, number};
use super::widgets::{Badge, chip};
use crate::model::humanize::thousands;
use crate::model::karpenter::Price;
use crate::report::csv_cell;
use crate::web::pages::PageRequest;
use crate::web::pages::request::PageUrl;

const ROWS: usize = 25;

/// One cell, as it is sorted, filtered and saved.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    /// A filter matches any one of them.
    Texts(Vec<String>),
    Number(f64),
    Dollars(f64),
    Time(Timestamp),
    Badge(Badge),
    Missing,
}

/// `Row` is a reference, or a tuple of them.
pub struct List<'a, Row> {
    request: &'a PageRequest,
    id: String,
    title: String,
    rows: Vec<Row>,
    columns: Vec<Column<'a, Row>>,
    per_page: usize,
    empty: &'a str,
}

struct Column<'a, Row> {
    name: String,
    value: Box<dyn Fn(Row) -> Value + Sync + 'a>,
    link: Option<Box<dyn Fn(Row) -> String + 'a>>,
    cell: Option<Box<dyn Fn(Row) -> Markup + 'a>>,
    is_hidden: bool,
}

impl<'a, Row: Copy + Send + Sync> List<'a, Row> {
    /// The rows come in their usual order.
    pub fn new(
        request: &'a PageRequest,
        id: &str,
        title: &str,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let (id, title, rows) = (id.into(), title.into(), Vec::from_iter(rows));
        Self {
            request,
            id,
            title,
            rows,
            columns: Vec::new(),
            per_page: ROWS,
            empty: "",
        }
    }

    pub fn column<V: Into<Value>>(
        mut self,
        name: &str,
        value: impl Fn(Row) -> V + Sync + 'a,
    ) -> Self {
        let value = Box::new(move |row| value(row).into());
        self.columns.push(Column {
            name: name.into(),
            value,
            link: None,
            cell: None,
            is_hidden: false,
        });
        self
    }

    /// The last column links there.
    pub fn linked(self, link: impl Fn(Row) -> String + 'a) -> Self {
        self.with_last(|it| it.link = Some(Box::new(link)))
    }

    pub fn shown_as(self, cell: impl Fn(Row) -> Markup + 'a) -> Self {
        self.with_last(|it| it.cell = Some(Box::new(cell)))
    }

    /// The last column is only for filters and the CSV.
    pub fn hidden(self) -> Self {
        self.with_last(|it| it.is_hidden = true)
    }

    pub fn per_page(self, per_page: usize) -> Self {
        Self { per_page, ..self }
    }

    /// Without this, a list with no rows is left out.
    pub fn or_else(self, empty: &'a str) -> Self {
        Self { empty, ..self }
    }

    fn with_last(mut self, change: impl FnOnce(&mut Column<'a, Row>)) -> Self {
        self.columns.last_mut().map(change);
        self
    }

    pub fn table(self) -> Markup {
        self.framed(|rows| html! {
            @let is_number = Vec::from_iter(self.shown().map(|it| {
                it.cell.is_none() && rows.iter().any(|row| matches!((it.value)(*row), Value::Number(_) | Value::Dollars(_)))
            }));
            div .scroll tabindex="0" role="group" aria-label=(self.title) {
                table {
                    thead { tr { @for (column, is_number) in self.shown().zip(&is_number) {
                        th .number[*is_number] scope="col" aria-sort=[self.direction(column)] { (self.sort_link(column)) }
                    } } }
                    tbody { @for row in rows { tr {
                        @for (column, is_number) in self.shown().zip(&is_number) { td .number[*is_number] { (self.cell(column, *row)) } }
                    } } }
                }
            }
        })
    }

    pub fn cards(self, card: impl Fn(Row) -> Markup) -> Markup {
        self.framed(|rows| html! {
            @if self.rows.len() > 3 { p .row.sorting { "Sort by" @for column in self.shown() { (self.sort_link(column)) } } }
            @for row in rows { (card(*row)) }
        })
    }

    fn framed(&self, body: impl Fn(&[Row]) -> Markup) -> Markup {
        let (url, id) = (&self.request.url, &self.id);
        let rows = select(url, id, &self.columns, &self.rows);
        if url.get("csv") == id {
            let cells = |row: &Row| {
                self.columns
                    .iter()
                    .map(|it| (it.value)(*row).into_text())
                    .collect()
            };
            let keys = Vec::from_iter(self.columns.iter().map(Column::key));
            self.request.csv.get_or_init(|| {
                csv_cell::table(keys.iter().map(String::as_str), rows.iter().map(cells))
            });
        }
        let pages = rows.len().div_ceil(self.per_page).max(1);
        let page = url
            .get(&self.parameter("page"))
            .parse()
            .unwrap_or(1_usize)
            .clamp(1, pages);
        let shown = rows.chunks(self.per_page).nth(page - 1).unwrap_or_default();
        html! {
            @if !self.rows.is_empty() || !self.empty.is_empty() {
                section .panel.list id=(id) {
                    (self.toolbar(rows.len()))
                    @match shown {
                        _ if self.rows.is_empty() => p .empty { (self.request.prose(self.empty)) },
                        [] => p .empty { "Nothing matches the filter." },
                        shown => (body(shown)),
                    }
                    @if pages > 1 { (self.pager(page, pages)) }
                }
            }
        }
    }

    fn toolbar(&self, matching: usize) -> Markup {
        let (url, text) = (&self.request.url, self.parameter("q"));
        html! {
            div .heading {
                h2 { (self.title) " " small { (thousands(matching)) @if matching < self.rows.len() { " of " (thousands(self.rows.len())) } } }
                @for column in &self.columns {
                    @let value = url.get(&self.parameter(&column.key()));
                    @if !value.is_empty() { (chip(&self.link(&column.key(), ""), &column.name, value)) }
                }
                @if self.rows.len() > 3 || !url.get(&text).is_empty() {
                    form action={ "#" (self.id) } autocomplete="off" {
                        (url.hidden_except(&[&text]))
                        input type="search" name=(text) value=(url.get(&text)) placeholder="Filter" aria-label={ "Filter " (self.title) };
                    }
                }
                @if matching > 0 { a .button.csv href=(url.with(&[("csv", &self.id)])) aria-label={ (self.title) " as CSV" } download { "CSV" } }
            }
        }
    }

    fn pager(&self, page: usize, pages: usize) -> Markup {
        let to = |name: &str, target: usize| {
            html! {
                @if target == page { span .button.off { (name) } } @else { a .button href=(self.link("page", &target.to_string())) rel=(name.to_lowercase()) { (name) } }
            }
        };
        html! {
            p .row.pager {
                (to("First", 1)) (to("Previous", (page - 1).max(1)))
                span { "Page " (thousands(page)) " of " (thousands(pages)) }
                (to("Next", pages.min(page + 1))) (to("Last", pages))
            }
        }
    }

    fn cell(&self, column: &Column<'a, Row>, row: Row) -> Markup {
        if let Some(cell) = &column.cell {
            return cell(row);
        }
        let value = match (column.value)(row) {
            Value::Missing => return html! { span .quiet { "–" } },
            Value::Badge(badge) => badge.render(),
            Value::Time(time) => self.request.ago(time),
            Value::Number(value) => number(value).render(),
            Value::Dollars(value) => dollars(value).render(),
            other => other.into_text().render(),
        };
        html! { @match &column.link { Some(link) => a href=(link(row)) { (value) }, None => (value) } }
    }

    fn shown(&self) -> impl Iterator<Item = &Column<'a, Row>> {
        self.columns.iter().filter(|it| !it.is_hidden)
    }

    fn direction(&self, column: &Column<'a, Row>) -> Option<&'static str> {
        let (key, is_descending) = sorting(&self.request.url, &self.id);
        (key == column.key()).then_some(if is_descending {
            "descending"
        } else {
            "ascending"
        })
    }

    fn sort_link(&self, column: &Column<'a, Row>) -> Markup {
        let direction = self.direction(column);
        let sign = if direction == Some("ascending") {
            "-"
        } else {
            ""
        };
        html! { a class=[direction] href=(self.link("sort", &format!("{sign}{}", column.key()))) { (column.name) } }
    }

    fn parameter(&self, name: &str) -> String {
        format!("{}.{name}", self.id)
    }

    /// Any other change goes back to the first page.
    fn link(&self, name: &str, value: &str) -> String {
        let changes = [
            (&*self.parameter("page"), ""),
            (&*self.parameter(name), value),
        ];
        format!("{}#{}", self.request.url.with(&changes), self.id)
    }
}

impl<Row: Copy + Sync> Column<'_, Row> {
    /// Numbers and times are shown rounded, so a word would match digits that nobody sees.
    fn has_text(&self, rows: &[Row]) -> bool {
        let value = &self.value;
        let values = rows.par_iter().map(|row| value(*row));
        matches!(
            values.find_first(|it| *it != Value::Missing),
            Some(Value::Text(_) | Value::Texts(_) | Value::Badge(_))
        )
    }

    fn key(&self) -> String {
        self.name.to_lowercase().replace(' ', "-")
    }
}

fn sorting<'u>(url: &'u PageUrl, id: &str) -> (&'u str, bool) {
    let sort = url.get(&format!("{id}.sort"));
    sort.strip_prefix('-')
        .map_or((sort, false), |key| (key, true))
}

/// The rows that the URL asks for, in its order.
fn select<'r, Row: Copy + Send + Sync>(
    url: &PageUrl,
    id: &str,
    columns: &[Column<'_, Row>],
    rows: &'r [Row],
) -> Cow<'r, [Row]> {
    let mut rows = Cow::Borrowed(rows);
    // A column can be named for a user's pool, and so like one of the list's own parameters.
    for column in columns
        .iter()
        .filter(|it| !["q", "sort", "page"].contains(&&*it.key()))
    {
        let wanted = url.get(&format!("{id}.{}", column.key()));
        if !wanted.is_empty() {
            rows.to_mut().retain(|row| (column.value)(*row).is(wanted));
        }
    }
    for word in url
        .get(&format!("{id}.q"))
        .to_lowercase()
        .split_whitespace()
    {
        let of_text = columns.iter().filter(|it| it.has_text(&rows));
        let of_text = Vec::from_iter(of_text.map(|it| &it.value));
        let matches = |row: &Row| of_text.iter().any(|value| value(*row).has_word(word));
        rows = Vec::from_par_iter(rows.par_iter().copied().filter(matches)).into();
    }
    let (key, is_descending) = sorting(url, id);
    if let Some(Column { value, .. }) = columns.iter().find(|it| it.key() == key) {
        let mut keyed = Vec::from_par_iter(rows.par_iter().map(|row| value(*row)).enumerate());
        // The index keeps the order stable. A stable sort would copy them all.
        keyed.par_sort_unstable_by(|(first, a), (second, b)| {
            let order = if is_descending {
                b.compare(a)
            } else {
                a.compare(b)
            };
            (*a == Value::Missing)
                .cmp(&(*b == Value::Missing))
                .then(order)
                .then(first.cmp(second))
        });
        rows = keyed.into_iter().map(|(at, _)| rows[at]).collect();
    }
    rows
}

impl Value {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) | Self::Badge(Badge { word: text, .. }) => text,
            Self::Texts(texts) => texts.join(", "),
            Self::Number(value) | Self::Dollars(value) => ((value * 1e6).round() / 1e6).to_string(),
            Self::Time(time) => format!("{time:.0}"),
            Self::Missing => String::new(),
        }
    }

    /// `word` is in lower case.
    fn has_word(self, word: &str) -> bool {
        let mut text = self.into_text();
        match text.is_ascii() {
            true => text.make_ascii_lowercase(),
            false => text = text.to_lowercase(),
        }
        text.contains(word)
    }

    fn is(&self, wanted: &str) -> bool {
        match self {
            Self::Texts(texts) => texts.iter().any(|it| it == wanted),
            other => other.clone().into_text() == wanted,
        }
    }

    fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) | (Self::Dollars(a), Self::Dollars(b)) => {
                a.total_cmp(b)
            }
            (Self::Badge(a), Self::Badge(b)) => (a.rank(), &a.word).cmp(&(b.rank(), &b.word)),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Time(a), Self::Time(b)) => a.cmp(b),
            _ => self.clone().into_text().cmp(&other.clone().into_text()),
        }
    }
}

macro_rules! values {
    ($($from:ty => $make:expr,)*) => {
        $(impl From<$from> for Value {
            fn from(value: $from) -> Self {
                $make(value)
            }
        })*
    };
}

values! {
    String => Self::Text,
    &str => |it: &str| Self::Text(it.into()),
    &String => |it: &String| Self::Text(it.clone()),
    Vec<String> => Self::Texts,
    usize => |it| Self::Number(it as f64),
    f64 => Self::Number,
    Price => |it: Price| Self::Dollars(it.dollars()),
    Timestamp => Self::Time,
    Badge => Self::Badge,
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Row = (&'static str, Option<usize>);

    #[test]
    fn the_url_filters_and_sorts_and_unknown_values_come_last() {
        let column = |name: &str, value: fn(Row) -> Value| Column {
            name: name.into(),
            value: Box::new(value),
            link: None,
            cell: None,
            is_hidden: false,
        };
        let columns = [
            column("Name", |it| it.0.into()),
            column("Ready nodes", |it| it.1.into()),
        ];
        let rows = [
            ("prod-eu", Some(9)),
            ("lost", None),
            ("Prod", Some(10)),
            ("dev", Some(9)),
        ];
        for (query, expected) in [
            ("", "prod-eu lost Prod dev"),
            ("a.sort=ready-nodes", "prod-eu dev Prod lost"),
            ("a.sort=-ready-nodes", "Prod prod-eu dev lost"),
            ("a.q=+PROD+eu", "prod-eu"),
            ("a.q=9", ""),
            ("a.name=Prod", "Prod"),
            ("a.ready-nodes=9&a.sort=name", "dev prod-eu"),
            ("b.name=dev&a.sort=nothing", "prod-eu lost Prod dev"),
        ] {
            let found = select(&PageUrl::new("/", query), "a", &columns, &rows);
            assert_eq!(
                Vec::from_iter(found.iter().map(|it| it.0)).join(" "),
                expected,
                "{query}"
            );
        }
    }
}
