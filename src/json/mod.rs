//! Reading and editing untyped JSON without a way to panic: whatever is absent reads as null or empty.

mod access;
mod compare;
mod path;
mod tree;

pub use access::{Json, is_empty, parse_time, plain};
pub use compare::{hash_of, merge_patch, same};
pub use path::{FieldPath, Segment, remove_pointer};
pub use tree::{count_values, leaves, map_scalars, own_weight, walk, weight};
