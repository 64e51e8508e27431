//! Reads YAML as kubectl does, with positions and limits, and writes it safely.

mod de;
mod diagnostic;
mod fields;
mod hints;
mod load;
mod location;
mod node;
mod quote;
mod scalar;
mod text;
mod write;

pub use de::{Located, from_node};
pub use diagnostic::Diagnostic;
pub use fields::Fields;
pub use load::{MAX_DEPTH, load, load_embedded, load_plain};
pub use location::Location;
pub use node::{Data, Field, Node};
pub use scalar::plain as plain_scalar;
pub use text::lines;
pub use write::{to_manifest, to_string};

#[cfg(test)]
mod tests;
