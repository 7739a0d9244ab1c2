//! Text for people, in which settings and places stay data so that each front end can spell them its own way.

use std::fmt;

/// A setting that a message refers to. The command spells it as a flag, and the library as its key.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Its field in the settings, which is also its key in a config file, such as `after_event`.
    pub key: &'static str,
    /// The value that the message speaks of, if any.
    pub value: Option<String>,
}

/// A reference to the setting with this key.
pub(crate) fn setting(key: &'static str) -> Setting {
    Setting { key, value: None }
}

impl Setting {
    pub(crate) fn to(self, value: impl ToString) -> Self {
        Self { value: Some(value.to_string()), ..self }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{} = {value:?}", self.key),
            None => f.write_str(self.key),
        }
    }
}

/// Where in the input a problem lies, as far as that is known.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The file, or the name of a table in memory.
    pub source: Option<String>,
    /// The column.
    pub column: Option<String>,
    /// The data row, from 1.
    pub row: Option<usize>,
    /// The unit's id.
    pub unit: Option<String>,
    /// The row's time, as written.
    pub time: Option<String>,
}

/// "column `mbp`, unit 17, time 4", without the source.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [
            self.column.as_ref().map(|column| format!("column `{column}`")),
            self.row.map(|row| format!("data row {row}")),
            self.unit.as_ref().map(|unit| format!("unit {unit}")),
            self.time.as_ref().map(|time| format!("time {time}")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Segment {
    Text(String),
    Setting(Setting),
}

/// What is wrong and what to do. It displays with each setting spelled as its key.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Message {
    place: Box<Place>,
    segments: Vec<Segment>,
}

impl Message {
    /// Where the problem lies.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The settings that it refers to.
    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.segments
            .iter()
            .filter_map(|segment| if let Segment::Setting(named) = segment { Some(named) } else { None })
    }

    /// The text, led by its place, with each setting spelled by `spell`.
    pub fn spelled(&self, spell: impl Fn(&Setting) -> String) -> String {
        let within = Some(self.place.to_string()).filter(|within| !within.is_empty());
        let lead = self.place.source.iter().chain(&within).map(|part| format!("{part}: "));
        let body = self.segments.iter().map(|segment| match segment {
            Segment::Text(text) => text.clone(),
            Segment::Setting(setting) => spell(setting),
        });
        lead.chain(body).collect()
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place: Box::new(place), ..self }
    }

    pub(crate) fn in_source(mut self, source: &str) -> Self {
        self.place.source = Some(source.to_owned());
        self
    }

    /// This message, then another. The first that has a place keeps it.
    pub(crate) fn then(mut self, next: impl Into<Self>) -> Self {
        let next = next.into();
        if *self.place == Place::default() {
            self.place = next.place;
        }
        self.segments.extend(next.segments);
        self
    }

    pub(crate) fn join(parts: impl IntoIterator<Item = impl Into<Self>>, separator: &str) -> Self {
        parts.into_iter().map(Into::into).reduce(|all: Self, next| all.then(separator).then(next)).unwrap_or_default()
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.spelled(Setting::to_string))
    }
}

impl<T: Into<String>> From<T> for Message {
    fn from(text: T) -> Self {
        Self { segments: vec![Segment::Text(text.into())], ..Self::default() }
    }
}

impl From<Setting> for Message {
    fn from(setting: Setting) -> Self {
        Self { segments: vec![Segment::Setting(setting)], ..Self::default() }
    }
}

/// Joins format strings, settings and messages: `message!("`{name}` has words; list it in ", setting("categorical"))`.
macro_rules! message {
    (@ $so_far:expr;) => { $so_far };
    (@ $so_far:expr; $text:literal $(, $($rest:tt)*)?) => { message!(@ $so_far.then(format!($text)); $($($rest)*)?) };
    (@ $so_far:expr; $part:expr $(, $($rest:tt)*)?) => { message!(@ $so_far.then($part); $($($rest)*)?) };
    ($($parts:tt)+) => { message!(@ $crate::message::Message::default(); $($parts)+) };
}
pub(crate) use message;
