//! What a method returns. Series are given by their indices in the sample.

pub(super) type CauseAndEffect = (usize, usize);

#[derive(Debug, Clone)]
pub(super) struct IndexedEdge {
    pub cause: usize,
    pub effect: usize,
    /// The strongest first.
    pub delays: Vec<usize>,
    pub score: f64,
    pub validation: f64,
    pub stability: Option<f64>,
}

#[derive(Default)]
pub(super) struct Discovery {
    pub links: Vec<IndexedEdge>,
    /// Where the cause's mean in the unit so far predicts a treatment, outcome or event.
    pub levels: Vec<CauseAndEffect>,
    /// The pairs with any sign of a link to a treatment, outcome or event. `None` if some of those were
    /// not searched for such signs.
    pub faint: Option<Vec<CauseAndEffect>>,
    /// The series that share a hidden factor.
    pub sharing: Vec<usize>,
}

impl IndexedEdge {
    pub fn is_reverse_of(&self, other: &Self) -> bool {
        (self.cause, self.effect) == (other.effect, other.cause)
    }
}

impl Discovery {
    /// Whether the two series act on each other at delay 0.
    pub fn is_mutual(&self, link: &IndexedEdge) -> bool {
        link.delays.contains(&0)
            && self.links.iter().any(|other| other.is_reverse_of(link) && other.delays.contains(&0))
    }

    pub fn is_directed(&self, link: &IndexedEdge) -> bool {
        link.delays[0] > 0 || !self.is_mutual(link)
    }
}
