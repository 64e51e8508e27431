//! Approvals, each bound to the plan that was shown.

use serde_json::json;

use super::command::{Refusal, moot, unknown};
use super::rules::Wave;
use super::state::{Approval, Footing};
use super::{Act, Kind, Print, Run, Seq};
use crate::decide::plan::{Consent, HoldKind};
use crate::model::humanize::{count, digest, list};

impl<'a> Run<'a> {
    /// The id of what a wave would do, and the clusters that it would do it to. `None` unless that
    /// needs an approval that it lacks.
    pub(super) fn plan_to_approve(&mut self, wave: &'a Wave) -> Option<(String, Vec<&'a String>)> {
        let target = self.progress(wave).target.filter(|_| wave.needs_approval)?;
        let mut names: Vec<_> = wave.clusters.iter().collect();
        names.retain(|name| self.would_change(name, target));
        let lacking = names
            .iter()
            .any(|name| self.member(name).approval.is_none());
        let plans: Vec<_> = names
            .iter()
            .map(|name| (*name, self.plan_of(name, target)))
            .collect();
        (lacking && self.bar(target).is_none()).then(|| (digest(&json!(plans)), names))
    }

    fn would_change(&mut self, name: &str, target: Seq) -> bool {
        let (assigned, footing) = (self.member(name).assigned, self.member(name).footing);
        let print = self.print(Some(target), name);
        let differs = print.is_some_and(Print::is_render) && print != self.print(assigned, name);
        assigned < Some(target) && differs && footing == Footing::Known
    }

    pub(super) fn approve_wave(
        &mut self,
        name: &str,
        plan: &str,
        act: &Act,
    ) -> Result<(), Refusal> {
        let waves = &self.world.rules.waves;
        let wave = waves.iter().find(|wave| wave.name == name);
        let wave =
            wave.ok_or_else(|| unknown("wave", name, waves.iter().map(|wave| &wave.name)))?;
        let Some(((present, names), target)) =
            self.plan_to_approve(wave).zip(self.progress(wave).target)
        else {
            return moot(format!("wave {name} does not await approval"));
        };
        if present != plan {
            return Err(Refusal::PlanChanged);
        }
        for name in &names {
            let (renders, live) = self.plan_of(name, target);
            let act = act.clone();
            self.member(name).approval = Some(Approval { act, renders, live });
        }
        let (revision, clusters) = (self.short(target), count(names.len(), "cluster"));
        let message = format!("approved {revision} for {clusters} of wave {name}, as plan {plan}");
        self.tell(Kind::Approved, Some(target), None, message);
        let told = self.outcome.happenings.last_mut();
        told.into_iter()
            .for_each(|told| told.wave = Some(name.into()));
        Ok(())
    }

    pub(super) fn approve_hold(
        &mut self,
        name: &str,
        hold: HoldKind,
        plan: &str,
    ) -> Result<(), Refusal> {
        if !HoldKind::APPROVABLE.contains(&hold) {
            return moot(format!(
                "only {} can be approved",
                list(HoldKind::APPROVABLE, 9)
            ));
        }
        let look = self
            .look(name)
            .or_else(|(_, reason)| moot(format!("{name} cannot say what is held: {reason}")))?;
        let mut held = look
            .held
            .iter()
            .filter(|held| held.holds.contains(&hold))
            .peekable();
        if held.peek().is_none() {
            return moot(format!("{name} has no change that is held for `{hold}`"));
        }
        let held = held
            .find(|held| held.digest == plan)
            .ok_or(Refusal::PlanChanged)?;
        let member = self.member(name);
        member.consents.push(Consent {
            hold,
            object: held.object.clone(),
            change: plan.into(),
        });
        let assigned = member.assigned;
        let message = format!("approved `{hold}` for {}, as plan {plan}", held.object);
        self.tell(Kind::Approved, assigned, Some(name), message);
        Ok(())
    }

    /// Drops an approval whose plan has changed.
    pub(super) fn is_approved(&mut self, name: &str, target: Seq) -> bool {
        let (renders, live) = self.plan_of(name, target);
        let member = self.member(name);
        let is_void = |approval: &mut Approval| {
            let both = approval.live.as_ref().zip(live.as_ref());
            approval.renders != renders || both.is_some_and(|(then, now)| then != now)
        };
        if let Some(void) = member.approval.take_if(is_void) {
            let message = format!(
                "the approval by {} is void, since the plan has changed",
                void.act.by
            );
            self.tell(Kind::ApprovalVoid, Some(target), Some(name), message);
        }
        self.member(name).approval.is_some()
    }

    /// What an approval binds to: digests of the renders, and of the live plan if there is one.
    fn plan_of(&mut self, name: &str, target: Seq) -> (String, Option<String>) {
        let assigned = self.member(name).assigned;
        let renders = json!([self.print(assigned, name), self.print(Some(target), name)]);
        let live = self.preview(name, target).ok();
        (digest(&renders), live.map(|preview| preview.digest.clone()))
    }
}
