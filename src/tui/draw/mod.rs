//! Draws the state. It may note where things landed and how far they scrolled, and does nothing else.

mod canvas;
mod clusters;
mod columns;
mod detail;
mod editor;
mod footer;
mod frame;
mod header;
mod hints;
mod list;
mod overlay;
mod pane;
mod release;

pub use frame::draw;
pub use header::title;
