//! The value of a ref, whichever format it is stored in.

use crate::ObjectId;

/// What one ref stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RefTarget {
    /// An object.
    Object(ObjectId),
    /// Another ref, by its full name.
    Symbolic(String),
}
