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
