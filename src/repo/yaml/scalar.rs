//! What a scalar means to kubectl, whose YAML library follows YAML 1.1 in most things.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Data;

#[derive(Debug, thiserror::Error)]
pub enum ScalarError {
    #[error("`{0}` is not a number that JSON can hold: quote it if it is text")]
    NotFinite(String),
    #[error("this is not a valid `!!{0}`")]
    WrongTag(String),
    #[error("`!!binary` must hold base64 of UTF-8 text")]
    Binary,
}

/// An unquoted scalar with no tag.
pub fn plain(text: &str) -> Result<Data, ScalarError> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Data::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Data::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Data::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF"
        | "-.inf" | "-.Inf" | "-.INF" => return Err(ScalarError::NotFinite(text.into())),
        _ => number(text).unwrap_or_else(|| Data::String(text.into())),
    })
}

/// A scalar under `!!tag`. Any tag that kubectl does not know leaves the text a string.
pub fn tagged(tag: &str, text: &str) -> Result<Data, ScalarError> {
    match tag {
        "binary" => binary(text).ok_or(ScalarError::Binary),
        "null" | "bool" | "int" | "float" => match (tag, plain(text)?) {
            ("null", data @ Data::Null)
            | ("bool", data @ Data::Bool(_))
            | ("float", data @ Data::Number(_)) => Ok(data),
            ("int", Data::Number(number)) if !number.is_f64() => Ok(Data::Number(number)),
            _ => Err(ScalarError::WrongTag(tag.into())),
        },
        _ => Ok(Data::String(text.into())),
    }
}

fn binary(text: &str) -> Option<Data> {
    let bytes = STANDARD.decode(text.replace('\n', "")).ok()?;
    Some(Data::String(String::from_utf8(bytes).ok()?.into()))
}

fn number(text: &str) -> Option<Data> {
    match text.as_bytes().first()? {
        b'.' => Data::from_f64(text.parse().ok()?),
        b'0'..=b'9' | b'+' | b'-' => {
            let text = text.replace('_', "");
            // `089` is no octal number, so it gets its second chance as a float.
            let integer = integer(&text).map(|value| Data::Number(value.into()));
            integer.or_else(|| Data::from_f64(text.parse().ok()?))
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    i64::try_from(sign * magnitude).ok()
}
