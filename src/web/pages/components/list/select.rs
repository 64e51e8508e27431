//! Which rows of a list the URL asks for, and in what order. A list can hold every node of a fleet,
//! so a row is only its index, and no more rows are sorted than the page needs.

use itertools::Itertools;
use maud::Markup;
use rayon::prelude::*;

use super::value::Value;
use crate::web::pages::components::search_term::SearchTerm;
use crate::web::pages::request::PageUrl;

/// How many rows a thread sorts at a time.
const CHUNK: usize = 8192;

/// Each function takes a row's index.
pub struct Column<'a> {
    pub name: String,
    pub value: Box<dyn Fn(usize) -> Value<'a> + Sync + 'a>,
    pub link: Option<Box<dyn Fn(usize) -> String + 'a>>,
    pub cell: Option<Box<dyn Fn(usize) -> Markup + 'a>>,
    pub is_hidden: bool,
}

impl<'a> Column<'a> {
    pub fn new(name: &str, value: impl Fn(usize) -> Value<'a> + Sync + 'a) -> Self {
        Self {
            name: name.into(),
            value: Box::new(value),
            link: None,
            cell: None,
            is_hidden: false,
        }
    }

    pub fn key(&self) -> String {
        self.name.to_lowercase().replace(' ', "-")
    }

    /// Numbers and times are shown rounded, so a word would match digits that nobody sees.
    fn has_text(&self, rows: &[usize]) -> bool {
        let value = &self.value;
        let values = rows.par_iter().map(|row| value(*row));
        matches!(
            values.find_first(|it| *it != Value::Missing),
            Some(Value::Text(_) | Value::Texts(_) | Value::Badge(_))
        )
    }
}

/// The key of a column, and whether the order is descending.
pub fn sorting<'u>(url: &'u PageUrl, id: &str) -> (&'u str, bool) {
    let sort = url.get(&format!("{id}.sort"));
    sort.strip_prefix('-')
        .map_or((sort, false), |key| (key, true))
}

/// The indexes in `0..rows` that pass the filters.
pub fn matching(url: &PageUrl, id: &str, columns: &[Column<'_>], rows: usize) -> Vec<usize> {
    let mut rows = Vec::from_iter(0..rows);
    // A column can be named for a user's pool, and so like one of the list's own parameters.
    for column in columns
        .iter()
        .filter(|it| !["q", "sort", "page"].contains(&&*it.key()))
    {
        let wanted = url.get(&format!("{id}.{}", column.key()));
        if !wanted.is_empty() {
            rows.retain(|row| (column.value)(*row).is(wanted));
        }
    }
    let words = url.get(&format!("{id}.q")).split_whitespace();
    for word in words.map(SearchTerm::new) {
        let of_text = columns.iter().filter(|it| it.has_text(&rows));
        let of_text = Vec::from_iter(of_text.map(|it| &it.value));
        let matches = |row: &usize| of_text.iter().any(|value| word.is_in(&value(*row).text()));
        let mut verdicts = Vec::from_par_iter(rows.par_iter().map(matches)).into_iter();
        rows.retain(|_| verdicts.next() == Some(true));
    }
    rows
}

/// The first `count` of these rows in the order that the URL asks for. Missing values come last.
pub fn first_sorted(
    url: &PageUrl,
    id: &str,
    columns: &[Column<'_>],
    rows: &[usize],
    count: usize,
) -> Vec<usize> {
    let (key, is_descending) = sorting(url, id);
    let Some(Column { value, .. }) = columns.iter().find(|it| it.key() == key) else {
        return rows.iter().copied().take(count).collect();
    };
    let order = |(a, first): &(Value<'_>, usize), (b, second): &(Value<'_>, usize)| {
        let order = if is_descending {
            b.compare(a)
        } else {
            a.compare(b)
        };
        (*a == Value::Missing)
            .cmp(&(*b == Value::Missing))
            .then(order)
            .then(first.cmp(second))
    };
    let first_of_chunk = |chunk: &[usize]| {
        let keyed = chunk.iter().map(|row| (value(*row), *row));
        keyed.k_smallest_relaxed_by(count.min(chunk.len()), order)
    };
    let chunks = Vec::from_par_iter(rows.par_chunks(CHUNK).map(first_of_chunk));
    let merged = chunks.into_iter().kmerge_by(|a, b| order(a, b).is_lt());
    merged.take(count).map(|(_, row)| row).collect()
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    #[test]
    fn the_url_filters_and_sorts_and_unknown_values_come_last() {
        let rows = [
            ("prod-eu", Some(9)),
            ("lost", None),
            ("Prod", Some(10)),
            ("dev", Some(9)),
        ];
        let columns = [
            Column::new("Name", |at| rows[at].0.into()),
            Column::new("Ready nodes", |at| Option::<usize>::into(rows[at].1)),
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
            let url = PageUrl::new("/", query);
            let found = matching(&url, "a", &columns, rows.len());
            let found = first_sorted(&url, "a", &columns, &found, usize::MAX);
            assert_eq!(
                found.iter().map(|at| rows[*at].0).join(" "),
                expected,
                "{query}"
            );
        }
    }

    #[test]
    fn the_first_rows_of_a_long_list_are_those_of_a_whole_stable_sort() {
        let value = |row: usize| (!row.is_multiple_of(11)).then_some(row * 7919 % 1000);
        let columns = [Column::new("Size", |row| value(row).into())];
        let (url, rows) = (
            PageUrl::new("/", "a.sort=-size"),
            Vec::from_iter(0..3 * CHUNK + 5),
        );
        let sorted = Vec::from_iter(
            rows.iter()
                .copied()
                .sorted_by_key(|row| Reverse(value(*row))),
        );
        for count in [25, CHUNK + 1, rows.len()] {
            assert_eq!(
                first_sorted(&url, "a", &columns, &rows, count),
                sorted[..count]
            );
        }
    }
}
