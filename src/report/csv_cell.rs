//! Text for a cell of a CSV file.

/// Keeps a spreadsheet from running text as a formula, whichever separator it expects.
pub fn inert(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || c == ';', " ");
    match text
        .trim_start()
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    {
        true => format!("'{text}"),
        false => text,
    }
}

/// Every cell is made [`inert`], so no figure may be negative.
pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = Vec<String>>,
) -> Result<String, String> {
    let write = || -> csv::Result<_> {
        let mut out = csv::Writer::from_writer(Vec::new());
        out.write_record(header.into_iter().map(inert))?;
        for row in rows {
            out.write_record(row.iter().map(|it| inert(it)))?;
        }
        Ok(out.into_inner().map_err(|error| error.into_error())?)
    };
    Ok(String::from_utf8_lossy(&write().map_err(super::format::unprintable)?).into())
}
