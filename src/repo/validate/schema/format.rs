//! The `format` of a string, as the API server reads it.

use std::net::Ipv6Addr;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

/// The other formats that a server checks, without their dashes. It ignores any beyond these.
const NOT_CHECKED: [&str; 19] = [
    "bsonobjectid",
    "creditcard",
    "duration",
    "email",
    "hexcolor",
    "hostname",
    "isbn",
    "isbn10",
    "isbn13",
    "k8slongname",
    "k8sshortname",
    "mac",
    "rgbcolor",
    "ssn",
    "uri",
    "uuid",
    "uuid3",
    "uuid4",
    "uuid5",
];

pub enum Fit {
    Fits,
    /// What the text should have been.
    Expected(&'static str),
    NotChecked,
}

pub fn fit(format: &str, text: &str) -> Fit {
    let (fits, expected) = match format.replace('-', "").as_str() {
        "date" => (is_date(text), "a date like 2030-01-31"),
        "datetime" => (is_date_time(text), "a time like 2030-01-31T12:00:00Z"),
        "byte" => (!text.is_empty() && decode_base64(text).is_some(), "base64"),
        "ipv4" => (is_ip(text) && text.contains('.'), "an IPv4 address"),
        "ipv6" => (is_ip(text) && text.contains(':'), "an IPv6 address"),
        "cidr" => (is_cidr(text), "a network like 10.0.0.0/16"),
        other if NOT_CHECKED.contains(&other) => return Fit::NotChecked,
        _ => return Fit::Fits,
    };
    if fits {
        Fit::Fits
    } else {
        Fit::Expected(expected)
    }
}

pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&STANDARD, lenient).decode(text).ok()
}

/// Whether `text` is `shape` with a digit for each `0`.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(found, wanted): (u8, u8)| match wanted {
        b'0' => found.is_ascii_digit(),
        _ => found == wanted,
    };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

fn is_date(text: &str) -> bool {
    has_shape(text, "0000-00-00") && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut parts = text.split('t');
    let (date, time) = (parts.next(), parts.next());
    let Some((clock, rest)) = time.and_then(|time| time.split_at_checked(8)) else {
        return false;
    };
    let zone = match rest.strip_prefix(['.', ',']) {
        Some(fraction) if fraction.starts_with(|c: char| c.is_ascii_digit()) => {
            fraction.trim_start_matches(|c: char| c.is_ascii_digit())
        }
        _ => rest,
    };
    date.is_some_and(is_date)
        && has_shape(clock, "00:00:00")
        && (clock.split(':').zip(["23", "59", "59"])).all(|(part, most)| part <= most)
        && ["z", "+00:00", "-00:00"]
            .iter()
            .any(|shape| has_shape(zone, shape))
}

fn is_number_up_to(text: &str, most: u8) -> bool {
    !text.starts_with('+') && text.parse().is_ok_and(|number: u8| number <= most)
}

/// The server allows leading zeros in an IPv4 address.
fn is_ip(text: &str) -> bool {
    let octets = || text.split('.');
    let is_v4 = octets().count() == 4 && octets().all(|octet| is_number_up_to(octet, 255));
    is_v4 || text.parse::<Ipv6Addr>().is_ok()
}

fn is_cidr(text: &str) -> bool {
    text.split_once('/').is_some_and(|(address, bits)| {
        is_ip(address) && is_number_up_to(bits, if address.contains(':') { 128 } else { 32 })
    })
}
