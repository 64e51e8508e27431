//! One cell of a list, as it is sorted, filtered and saved.

use std::borrow::Cow;
use std::cmp::Ordering;

use jiff::Timestamp;

use crate::model::karpenter::Price;
use crate::web::pages::components::widgets::Badge;

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    /// A filter matches any one of them.
    Texts(Vec<String>),
    Number(f64),
    Dollars(f64),
    Time(Timestamp),
    Badge(Badge),
    Missing,
}

impl Value<'_> {
    pub(super) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text[..].into(),
            Self::Badge(badge) => badge.word[..].into(),
            Self::Texts(texts) => texts.join(", ").into(),
            Self::Number(value) | Self::Dollars(value) => {
                ((value * 1e6).round() / 1e6).to_string().into()
            }
            Self::Time(time) => format!("{time:.0}").into(),
            Self::Missing => "".into(),
        }
    }

    pub(super) fn is(&self, wanted: &str) -> bool {
        match self {
            Self::Texts(texts) => texts.iter().any(|it| it == wanted),
            other => other.text() == wanted,
        }
    }

    pub(super) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) | (Self::Dollars(a), Self::Dollars(b)) => {
                a.total_cmp(b)
            }
            (Self::Badge(a), Self::Badge(b)) => (a.rank(), &a.word).cmp(&(b.rank(), &b.word)),
            (Self::Time(a), Self::Time(b)) => a.cmp(b),
            _ => self.text().cmp(&other.text()),
        }
    }
}

macro_rules! values {
    ($($from:ty => $make:expr,)*) => {
        $(impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                $make(value)
            }
        })*
    };
}

values! {
    String => |it: String| Self::Text(it.into()),
    &'a str => |it: &'a str| Self::Text(it.into()),
    &'a String => |it: &'a String| Self::Text(it.into()),
    Vec<String> => Self::Texts,
    usize => |it| Self::Number(it as f64),
    f64 => Self::Number,
    Price => |it: Price| Self::Dollars(it.dollars()),
    Timestamp => Self::Time,
    Badge => Self::Badge,
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}
