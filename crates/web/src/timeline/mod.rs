//! The timeline of the viewer: an index of all events, and the requests that the page makes of it.

mod event;
mod index;
mod lane;
mod loader;
mod neighbours;
mod origin;
mod parts;
mod peers;
mod pixels;
mod query;
mod routes;
mod rows;
mod search;
mod segment;
mod sources;
mod span;
mod stacking;
mod strips;
mod summary;
#[cfg(test)]
mod tests;
mod tracks;

pub use index::Timeline;
pub use strips::exported_steps;
