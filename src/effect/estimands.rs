//! Which outcomes and events a study estimates, and at which steps.

use itertools::Itertools;

use super::study::Study;
use super::targets::{EndValue, LaterEvents, Measured, Series, Target, anywhere};
use super::{AfterEvent, Estimand, OutcomeKind, wording};
use crate::error::Result;

impl Study<'_> {
    pub(super) fn add_outcome(&mut self, index: usize, steps: &[usize]) -> Result<()> {
        let (outcome, window) = (Measured::new(self.encoded, &self.window, index, self.sees_leavers), &self.window);
        let at_risk = window.at_risk(&window.origins);
        let is_seen = |step: &usize| {
            at_risk[step - 1]
                .iter()
                .any(|&at| !outcome.values[window.origins[at as usize] as usize + step - 1].is_nan())
        };
        let seen = steps.iter().copied().filter(is_seen).collect_vec();
        if seen.is_empty() {
            self.warnings.push(format!(
                "`{}` is never measured at the chosen steps, so it has no estimates. Change `--horizon` or `--steps`.",
                outcome.name
            ));
            return Ok(());
        }
        let after_event = self.settings.after_event.filter(|_| self.has_events);
        // Means among those present are divided by the share present, which is then the first series.
        let per = (after_event == Some(AfterEvent::Present)).then_some(0);
        if per.is_some() && self.series.is_empty() {
            self.series.push(Series::of_events([EndValue::Fixed(0.0); 2], 1.0, steps.to_vec()));
        }
        let estimand = Estimand {
            outcome: outcome.name.clone(),
            kind: if outcome.is_binary { OutcomeKind::Binary } else { OutcomeKind::Continuous },
            unit: self.panel.metadata.units.get(&outcome.name).cloned(),
            description: wording::measured(&outcome, after_event, self.panel.roles()),
            steps: seen.clone(),
        };
        let has_ratio = outcome.is_never_negative;
        self.targets.push(Target {
            estimand,
            series: self.series.len(),
            per,
            centre: outcome.centre,
            scale: outcome.scale,
            has_ratio,
        });
        self.series.push(Series::of_outcome(self.outcomes.len(), &outcome, after_event, seen)?);
        self.outcomes.push(outcome);
        Ok(())
    }

    /// The risks of the events stand beside every other result, whichever outcomes were chosen.
    pub(super) fn add_events(&mut self, steps: &[usize]) -> Result<()> {
        let (roles, [no, yes]) = (self.panel.roles(), [0.0, 1.0].map(EndValue::Fixed));
        let mut risks = vec![];
        for (name, other, ends) in
            [(&roles.event, &roles.competing, [yes, no]), (&roles.competing, &roles.event, [no, yes])]
        {
            risks.extend(
                name.iter().map(|name| (name.clone(), wording::risk(name, other.as_deref()), ends, steps.to_vec())),
            );
        }
        if let (Some(event), Some(competing), Some(follow_up)) =
            (&roles.event, &roles.competing, &self.panel.metadata.follow_up)
        {
            let later = LaterEvents::new(event, self.panel, follow_up, &self.window)?;
            let (known, unknown): (Vec<usize>, Vec<usize>) =
                steps.iter().partition(|&&step| later.reaches(&self.window, step));
            let name = anywhere(event);
            self.warnings.extend(unknown.first().map(|step| {
                format!(
                    "The follow-up is too short for `{name}` from step {step} on. Convert with a longer `--follow-up`."
                )
            }));
            let description =
                format!("the risk of {event} by each step, before or after {competing}; plans end at {competing}");
            risks.extend((!known.is_empty()).then_some((name, description, [yes, EndValue::LaterEvent], known)));
            self.later_events = Some(later);
        }
        for (outcome, description, ends, steps) in risks {
            let estimand =
                Estimand { outcome, kind: OutcomeKind::Event, unit: None, description, steps: steps.clone() };
            self.targets.push(Target {
                estimand,
                series: self.series.len(),
                per: None,
                centre: 0.0,
                scale: 1.0,
                has_ratio: true,
            });
            self.series.push(Series::of_events(ends, 0.0, steps));
        }
        Ok(())
    }
}
