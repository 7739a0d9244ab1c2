//! The parts that every page is built from. All text is escaped, and a page is one file that requests nothing.

mod axis;
mod figure;
mod forest;
pub mod format;
mod heat_map;
mod page;
mod palette;
mod plot;
mod sheet;
mod table;

pub use axis::Axis;
pub use figure::{Figure, Graphic, Subplot};
pub use forest::{Forest, Mark};
pub use heat_map::HeatMap;
pub use page::{Page, Section};
pub use palette::{Colour, Legend};
pub use plot::{Plot, Trace};
pub use sheet::sheet;
pub use table::TextTable;
