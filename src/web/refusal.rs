//! The answer to a request that cannot be met.

use http::StatusCode;

/// Why a request was not met, in words for the caller.
pub type Refusal = (StatusCode, String);

/// An empty list of clusters would read as a fleet with no problems.
pub const STARTING: (StatusCode, &str) = (
    StatusCode::SERVICE_UNAVAILABLE,
    "the hub has not read the repository yet\n",
);

pub fn refuse(status: StatusCode, why: impl ToString) -> Refusal {
    (status, why.to_string() + "\n")
}

pub fn starting() -> Refusal {
    (STARTING.0, STARTING.1.into())
}
