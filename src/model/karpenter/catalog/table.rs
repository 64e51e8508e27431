//! A catalogue as a table: a row for each type, and a column for each label.

use std::collections::BTreeMap;

use super::{CatalogError, MAX_TYPES, Price};
use crate::model::karpenter::{AWS, Instance, Provider, fact, label};

const NUMERIC_ENDINGS: [&str; 7] = [
    "bandwidth",
    "count",
    "cpu",
    "generation",
    "memory",
    "mhz",
    "nvme",
];
/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;
const PRICE: &str = "usd-per-hour";
/// What exports write in place of an empty cell.
const PLACEHOLDERS: [&str; 4] = ["na", "nan", "none", "null"];

/// A row that is not blank. Its cells are trimmed and in lower case, as EC2's labels are.
struct Row {
    line: usize,
    cells: Vec<String>,
}

pub(super) fn parse(text: &str) -> Result<Vec<Instance>, CatalogError> {
    let table = b"\t,;|".iter().find_map(|&delimiter| {
        let mut rows = rows(text, delimiter);
        // Whatever comes before the header is a title.
        let header = rows.find(|row| row.column(fact::NAME).is_some())?;
        Some((header, rows))
    });
    let (header, rows) = table.ok_or_else(|| {
        let name = label::INSTANCE_TYPE;
        let message =
            format!("no header row has the column `{name}`: name each column by its label's key");
        CatalogError::at(1, message)
    })?;
    let columns = header.columns()?;
    let mut types = BTreeMap::new();
    for row in rows.filter(|row| row.cells != header.cells) {
        let instance = row.instance(&header, &columns)?;
        let first = types.entry(instance.title.clone());
        let (line, first) = first.or_insert_with(|| (row.line, instance.clone()));
        if *first != instance {
            return Err(row.error(format!(
                "{} is also on line {line}, with other values",
                first.title
            )));
        }
        if types.len() > MAX_TYPES {
            return Err(CatalogError::too_many_types(row.line));
        }
    }
    Ok(types.into_values().map(|(_, instance)| instance).collect())
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // A flexible reader of valid text in memory has no way to fail.
    let rows = reader.into_records().flatten().filter_map(move |record| {
        let start = record.position()?;
        // A record's position is that of the empty lines before it.
        let rest = text.as_bytes().get(usize::try_from(start.byte()).ok()?..)?;
        let blank = rest.iter().take_while(|&&byte| byte == b'\n').count();
        let clean = |cell: &str| cell.trim().trim_matches('"').to_lowercase();
        Some(Row {
            line: usize::try_from(start.line()).ok()? + blank,
            cells: record.iter().take(MAX_COLUMNS + 1).map(clean).collect(),
        })
    });
    rows.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

fn fact_of(heading: &str) -> Option<&str> {
    let label = (Provider::ALL.iter().filter(|it| it.is_ec2)).find_map(|it| it.fact(heading));
    label.or((heading.replace([' ', '_'], "-") == PRICE).then_some(PRICE))
}

impl Row {
    fn column(&self, fact: &str) -> Option<usize> {
        self.cells
            .iter()
            .position(|cell| fact_of(cell) == Some(fact))
    }

    /// Of a header, the position of each fact. Other columns are the user's own.
    fn columns(&self) -> Result<BTreeMap<&str, usize>, CatalogError> {
        if self.cells.len() > MAX_COLUMNS {
            let message = format!("there are more columns than the limit of {MAX_COLUMNS}");
            return Err(self.error(message));
        }
        let mut columns = BTreeMap::new();
        for (position, heading) in self.cells.iter().enumerate() {
            if let Some(fact) = fact_of(heading)
                && columns.insert(fact, position).is_some()
            {
                return Err(self.error(format!("there are two columns for `{heading}`")));
            }
        }
        Ok(columns)
    }

    fn instance(
        &self,
        header: &Row,
        columns: &BTreeMap<&str, usize>,
    ) -> Result<Instance, CatalogError> {
        let (found, expected) = (self.cells.len(), header.cells.len());
        let spills = self
            .cells
            .iter()
            .skip(expected)
            .any(|cell| !cell.is_empty());
        if spills || columns.values().any(|&position| position >= found) {
            return Err(self.error(format!(
                "the header on line {} has {expected} cells, but this row has {found}",
                header.line
            )));
        }
        let name = columns.get(fact::NAME).map_or("", |&at| &self.cells[at]);
        let mut instance = Instance::named(&AWS, name);
        if instance.fact(fact::SIZE).is_none() {
            return Err(self.error(format!(
                "{name:?} is not an EC2 instance type such as m5.large"
            )));
        }
        for (&fact, &position) in columns {
            let (heading, cell) = (&header.cells[position], &self.cells[position]);
            let wrong = |expected| self.error(format!("`{heading}` is {cell:?}: write {expected}"));
            if fact == PRICE {
                instance.price = Price::parse(cell).map_err(wrong)?;
            } else {
                let value = value(fact, cell).map_err(wrong)?;
                instance.facts.insert(fact.into(), value.map(String::from));
            }
        }
        Ok(instance)
    }

    fn error(&self, message: String) -> CatalogError {
        CatalogError::at(self.line, message)
    }
}

/// The label's value, or else what should have been written.
fn value<'a>(fact: &str, cell: &'a str) -> Result<Option<&'a str>, &'static str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match (fact, cell) {
        (fact::ARCH, "amd64" | "x86_64") => Ok(Some("amd64")),
        (fact::ARCH, "arm64" | "aarch64") => Ok(Some("arm64")),
        (fact::ARCH, _) => Err("amd64 or arm64"),
        // Bare metal does carry this label, with an empty value.
        (fact::HYPERVISOR, "") => Ok(Some("")),
        (_, "") => Ok(None),
        _ if NUMERIC_ENDINGS.iter().any(|end| fact.ends_with(end)) => {
            // Three zeros may be a thousand, so they are not dropped.
            let whole = (cell.strip_suffix(".0").or(cell.strip_suffix(".00"))).unwrap_or(cell);
            let canonical = whole.parse::<u64>().is_ok_and(|n| n.to_string() == whole);
            canonical
                .then_some(Some(whole))
                .ok_or("a whole number in plain digits, or nothing")
        }
        _ if cell.starts_with(char::is_alphanumeric)
            && cell.ends_with(char::is_alphanumeric)
            && cell.chars().all(plain)
            && !PLACEHOLDERS.contains(&cell) =>
        {
            Ok(Some(cell))
        }
        _ => Err("the label's value, or nothing where nodes lack the label"),
    }
}
