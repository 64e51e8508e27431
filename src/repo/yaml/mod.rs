//! Reads YAML as kubectl does, with positions and limits, and writes it safely.

mod budget;
mod de;
mod delta;
mod diagnostic;
mod duplicates;
mod fields;
mod hints;
mod load;
mod location;
mod node;
mod origin;
mod quote;
mod scalar;
mod text;
mod view;
mod write;

pub use budget::{Budget, Reservation};
pub use de::{Located, from_node};
pub use delta::Delta;
pub use diagnostic::Diagnostic;
pub use duplicates::Duplicates;
pub use fields::Fields;
pub use load::{MAX_DEPTH, Reader, load, load_plain};
pub use location::Location;
pub use node::{Data, Field, Node};
pub use origin::{Origin, matches_parts};
pub use scalar::plain as plain_scalar;
pub use view::{Shape, View};
pub use write::{to_manifest, to_string};

#[cfg(test)]
mod tests;
