//! Text for people: making cluster text harmless, and wording counts, sizes and times.

mod decode;
mod matching;
mod styled;
mod terminal;
mod time;
mod version;
mod wording;
pub mod wrap;

pub use decode::{decode, read_bytes, read_text, with_line_feeds};
pub use matching::{matches_glob, matches_whole, pattern};
pub use styled::{Line, Tone, table};
pub use terminal::{clip, is_unsafe, one_line, visible};
pub use time::{age, ago, exact_span, is_older_than, parse_duration, span, stamp};
pub use version::parse_version;
pub use wording::{count, hex, shell_word, short_path, size, some_of};
