//! The parts that every page is built from. All text is escaped, and a page is one file that requests nothing.
//!
//! ```
//! use deconf::report::toolkit::{Axis, Figure, Page, Plot, Series, Tone};
//!
//! let mut plot = Plot::new(Axis::new("step").whole(), Axis::new("risk").percent());
//! plot.add(Series::band("early", [(1.0, 0.08, 0.12), (2.0, 0.15, 0.23)]));
//! plot.add(Series::line("early", [(1.0, 0.10), (2.0, 0.19)]));
//!
//! let mut page = Page::new("Effects", "5,000 patients");
//! page.section("Risk")
//!     .callout(Tone::Warn, "Few patients followed `late`", ["Try a shorter horizon."])
//!     .figure(Figure::new("Risk by step", "Bands are 95% intervals.").with(plot));
//! assert!(page.render().contains("<svg"));
//! ```

mod axis;
mod figure;
mod forest;
pub mod format;
mod heat_map;
mod page;
mod palette;
mod plot;
mod sheet;

pub use axis::Axis;
pub use figure::{Chart, Figure};
pub use forest::{Forest, Mark};
pub use heat_map::HeatMap;
pub use page::{Page, Section, Table, Tone};
pub use palette::Colour;
pub use plot::{Plot, Series};
pub use sheet::sheet;

/// Templates and plots are written to a string, which cannot fail.
const IN_MEMORY: &str = "writing to a string cannot fail";
