//! A list's HTML. It knows its rows only by index, so one copy of this code serves every list.

use maud::{Markup, Render, html};

use super::select::{Column, first_sorted, matching, sorting};
use super::value::Value;
use crate::model::humanize::thousands;
use crate::report::csv_cell;
use crate::web::pages::PageRequest;
use crate::web::pages::components::text::{dollars, number};
use crate::web::pages::components::widgets::chip;

pub struct Layout<'a> {
    pub request: &'a PageRequest,
    pub id: String,
    pub title: String,
    pub row_count: usize,
    pub columns: Vec<Column<'a>>,
    pub per_page: usize,
    pub empty: &'a str,
}

impl<'a> Layout<'a> {
    pub fn table(&self) -> Markup {
        self.framed(&|rows| html! {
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

    pub fn cards(&self, card: &dyn Fn(usize) -> Markup) -> Markup {
        self.framed(&|rows| html! {
            @if self.row_count > 3 { p .row.sorting { "Sort by" @for column in self.shown() { (self.sort_link(column)) } } }
            @for row in rows { (card(*row)) }
        })
    }

    fn framed(&self, body: &dyn Fn(&[usize]) -> Markup) -> Markup {
        let (url, id) = (&self.request.url, &self.id);
        let rows = matching(url, id, &self.columns, self.row_count);
        let first = |count| first_sorted(url, id, &self.columns, &rows, count);
        if url.get("csv") == id {
            let cells = |row| {
                let values = self.columns.iter().map(|it| (it.value)(row));
                values.map(|it| it.text().into_owned()).collect()
            };
            let keys = Vec::from_iter(self.columns.iter().map(Column::key));
            self.request.csv.get_or_init(|| {
                csv_cell::table(
                    keys.iter().map(String::as_str),
                    first(rows.len()).into_iter().map(cells),
                )
            });
        }
        let pages = rows.len().div_ceil(self.per_page).max(1);
        let page = url
            .get(&self.parameter("page"))
            .parse()
            .unwrap_or(1_usize)
            .clamp(1, pages);
        let shown = first(page * self.per_page);
        let shown = shown
            .chunks(self.per_page)
            .nth(page - 1)
            .unwrap_or_default();
        html! {
            @if self.row_count > 0 || !self.empty.is_empty() {
                section .panel.list id=(id) {
                    (self.toolbar(rows.len()))
                    @match shown {
                        _ if self.row_count == 0 => p .empty { (self.request.prose(self.empty)) },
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
                h2 { (self.title) " " small { (thousands(matching)) @if matching < self.row_count { " of " (thousands(self.row_count)) } } }
                @for column in &self.columns {
                    @let value = url.get(&self.parameter(&column.key()));
                    @if !value.is_empty() { (chip(&self.link(&column.key(), ""), &column.name, value)) }
                }
                @if self.row_count > 3 || !url.get(&text).is_empty() {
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

    fn cell(&self, column: &Column<'a>, row: usize) -> Markup {
        if let Some(cell) = &column.cell {
            return cell(row);
        }
        let value = match (column.value)(row) {
            Value::Missing => return html! { span .quiet { "–" } },
            Value::Badge(badge) => badge.render(),
            Value::Time(time) => self.request.ago(time),
            Value::Number(value) => number(value).render(),
            Value::Dollars(value) => dollars(value).render(),
            other => other.text().render(),
        };
        html! { @match &column.link { Some(link) => a href=(link(row)) { (value) }, None => (value) } }
    }

    fn shown(&self) -> impl Iterator<Item = &Column<'a>> {
        self.columns.iter().filter(|it| !it.is_hidden)
    }

    fn direction(&self, column: &Column<'a>) -> Option<&'static str> {
        let (key, is_descending) = sorting(&self.request.url, &self.id);
        (key == column.key()).then_some(if is_descending {
            "descending"
        } else {
            "ascending"
        })
    }

    fn sort_link(&self, column: &Column<'a>) -> Markup {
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
