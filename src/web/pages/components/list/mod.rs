//! A list that the URL sorts, filters and pages, and that can be saved as CSV.
//!
//! For the list `nodes`, the parameters are `nodes.q` (words in any column of text), `nodes.COLUMN` (an
//! exact value), `nodes.sort` (a column, with `-` for descending), `nodes.page` and `csv=nodes`.

mod layout;
mod select;
mod value;

use std::sync::Arc;

use maud::Markup;

use self::layout::Layout;
use self::select::Column;
pub use self::value::Value;
use crate::web::pages::PageRequest;

const ROWS: usize = 25;

/// `Row` is a reference, or a tuple of them.
pub struct List<'a, Row> {
    rows: Arc<Vec<Row>>,
    layout: Layout<'a>,
}

impl<'a, Row: Copy + Send + Sync + 'a> List<'a, Row> {
    /// The rows come in their usual order.
    pub fn new(
        request: &'a PageRequest,
        id: &str,
        title: &str,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let rows = Arc::new(Vec::from_iter(rows));
        let layout = Layout {
            request,
            id: id.into(),
            title: title.into(),
            row_count: rows.len(),
            columns: Vec::new(),
            per_page: ROWS,
            empty: "",
        };
        Self { rows, layout }
    }

    pub fn column<V: Into<Value<'a>>>(
        mut self,
        name: &str,
        value: impl Fn(Row) -> V + Sync + 'a,
    ) -> Self {
        let rows = Arc::clone(&self.rows);
        let column = Column::new(name, move |at| value(rows[at]).into());
        self.layout.columns.push(column);
        self
    }

    /// The last column links there.
    pub fn linked(self, link: impl Fn(Row) -> String + 'a) -> Self {
        let rows = Arc::clone(&self.rows);
        self.with_last(|it| it.link = Some(Box::new(move |at| link(rows[at]))))
    }

    pub fn shown_as(self, cell: impl Fn(Row) -> Markup + 'a) -> Self {
        let rows = Arc::clone(&self.rows);
        self.with_last(|it| it.cell = Some(Box::new(move |at| cell(rows[at]))))
    }

    /// The last column is only for filters and the CSV.
    pub fn hidden(self) -> Self {
        self.with_last(|it| it.is_hidden = true)
    }

    pub fn per_page(mut self, per_page: usize) -> Self {
        self.layout.per_page = per_page;
        self
    }

    /// Without this, a list with no rows is left out.
    pub fn or_else(mut self, empty: &'a str) -> Self {
        self.layout.empty = empty;
        self
    }

    pub fn table(self) -> Markup {
        self.layout.table()
    }

    pub fn cards(self, card: impl Fn(Row) -> Markup) -> Markup {
        self.layout.cards(&|at| card(self.rows[at]))
    }

    fn with_last(mut self, change: impl FnOnce(&mut Column<'a>)) -> Self {
        self.layout.columns.last_mut().map(change);
        self
    }
}
