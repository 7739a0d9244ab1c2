//! Intervals from rows that only say "on now" and "off now", as infusion and ventilator charts do.

use super::event::{Event, EventKind};

/// Events that can be read only in order, each with its stay.
#[derive(Debug, Default)]
pub(super) struct Switches {
    events: Vec<(u32, Event)>,
    /// How many there were when they were last put in order.
    tidy_length: usize,
}

impl Switches {
    pub fn push(&mut self, stay: usize, event: Event) {
        self.events.push((stay as u32, event));
        if self.events.len() > 2 * self.tidy_length + 4096 {
            self.tidy();
        }
    }

    /// Sorts them and drops repeats: a ventilator's settings are a dozen rows with one time.
    fn tidy(&mut self) {
        let key = |(stay, event): &(u32, Event)| {
            (*stay, event.channel, event.time, event.kind, event.end, event.value.to_bits(), event.by_weight)
        };
        self.events.sort_by_key(key);
        self.events.dedup_by_key(|event| key(event));
        self.tidy_length = self.events.len();
    }

    /// Each interval that is on, with its stay. One ends at the next switch or when its hold runs out, so that it never
    /// depends on what was recorded after its end.
    pub fn into_spans(mut self) -> Vec<(usize, Event)> {
        self.tidy();
        let mut spans = Vec::new();
        for channel in self.events.chunk_by(|(stay, a), (other, b)| stay == other && a.channel == b.channel) {
            let mut running = None;
            for (index, &(stay, event)) in channel.iter().enumerate() {
                running = match event.kind {
                    EventKind::Renew => running.map(|started| Event { time: event.time, end: event.end, ..started }),
                    EventKind::Stop => None,
                    _ => Some(Event { kind: EventKind::Span, ..event }),
                };
                let next = channel.get(index + 1).map_or(i64::MAX, |(_, next)| next.time);
                let lasting = running.filter(|span| span.time < next);
                spans.extend(lasting.map(|span| (stay as usize, Event { end: span.end.min(next), ..span })));
            }
        }
        spans
    }
}
