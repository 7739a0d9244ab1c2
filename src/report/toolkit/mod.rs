//! The parts that every page is built from. All text is escaped, and a page is one file that requests nothing.

mod axis;
mod figure;
mod forest;
pub mod format;
mod heat_map;
mod page;
mod palette;
mod plot;
mod prose;
mod sheet;
mod table;

pub use axis::Axis;
pub use figure::{Chart, Figure};
pub use forest::{Forest, Mark};
pub use format::paragraphs;
pub use heat_map::HeatMap;
pub use page::{Page, Section, Tone};
pub use palette::Colour;
pub use plot::{Plot, Trace};
pub use sheet::sheet;
pub use table::{TextTable, table};

/// Templates and plots are written to a string, which cannot fail.
const IN_MEMORY: &str = "writing to a string cannot fail";
