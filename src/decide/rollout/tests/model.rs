//! A cluster in miniature: one pool, whose spec is how it launches and its limit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::decide::plan::HoldKind;
use crate::decide::rollout::look::{Delivery, Detail, Error, Mark, Node, Preview, Touch};
use crate::decide::rollout::{Held, Key, Look, Order, Sight};

pub const POOL: &str = "NodePool/web";
/// In ticks.
const BOOT: u32 = 2;
const NOTICED: u32 = 4;
const GIVEN_UP: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spec {
    /// Below zero, its machines never join.
    pub launch: i32,
    pub limit: i32,
}

#[derive(Clone, Debug)]
struct Machine {
    name: String,
    launch: i32,
    created: Timestamp,
    age: u32,
    /// It was to be replaced before the last change to launching.
    was_outdated: bool,
    /// No hub can count one that has launched since its last look.
    is_seen: bool,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub spec: Spec,
    pub online: bool,
    pub hand_edit: Option<u32>,
    mark: Mark,
    machines: Vec<Machine>,
    size: usize,
    made: usize,
    /// Every spec that it has had, and every way of launching that all its nodes have had.
    pub ran: BTreeSet<Spec>,
    pub proved: BTreeSet<i32>,
}

/// Commits are `c0`, `c1` and so on, a second apart.
fn committed(revision: &str) -> Option<Timestamp> {
    Timestamp::from_second(revision[1..].parse().ok()?).ok()
}

impl Machine {
    fn has_joined(&self) -> bool {
        self.launch >= 0 && self.age >= BOOT
    }
}

impl Model {
    pub fn new(spec: Spec, revision: &str, size: usize, now: Timestamp) -> Self {
        let mut model = Self {
            spec,
            online: true,
            hand_edit: None,
            mark: Mark {
                revision: revision.into(),
                committed: committed(revision),
                written: Some(now),
                ..Mark::default()
            },
            machines: Vec::new(),
            size,
            made: 0,
            ran: [spec].into(),
            proved: [spec.launch].into(),
        };
        (0..size).for_each(|_| model.launch(now));
        model
            .machines
            .iter_mut()
            .for_each(|machine| machine.age = GIVEN_UP);
        model
    }

    /// The nodes that the last change to launching has yet to replace.
    pub fn awaited(&self) -> usize {
        let outdated = self
            .machines
            .iter()
            .filter(|it| it.launch != self.spec.launch);
        outdated.filter(|it| !it.was_outdated).count()
    }

    /// The nodes that a spec would newly mark.
    pub fn cost_of(&self, spec: Spec) -> usize {
        (&self.doomed_by(spec) - &self.doomed_by(self.spec)).len()
    }

    /// As it was last looked at, less the nodes that have gone since.
    pub fn as_seen(&self) -> Self {
        let mut seen = self.clone();
        seen.machines.retain(|machine| machine.is_seen);
        seen
    }

    /// Replaces one node at a time, and launches the new one first.
    pub fn karpenter(&mut self, now: Timestamp) {
        self.machines
            .iter_mut()
            .for_each(|machine| machine.age += 1);
        (self.machines).retain(|machine| machine.has_joined() || machine.age < GIVEN_UP);
        let outdated = self
            .machines
            .iter()
            .position(|it| it.has_joined() && it.launch != self.spec.launch);
        match outdated {
            _ if !self.machines.iter().all(Machine::has_joined) => {}
            Some(old) if self.machines.len() > self.size => drop(self.machines.remove(old)),
            Some(_) => self.launch(now),
            None => self.machines.truncate(self.size),
        }
        let mut joined = self.machines.iter().filter(|machine| machine.has_joined());
        if self.awaited() == 0 && joined.any(|machine| machine.launch == self.spec.launch) {
            self.proved.insert(self.spec.launch);
        }
    }

    /// Every node makes way for another of the present spec.
    pub fn expire_all(&mut self) {
        for machine in &mut self.machines {
            machine.name.push('\'');
        }
    }

    pub fn is_failing(&self) -> bool {
        !self.detail().errors.is_empty()
    }

    fn launch(&mut self, now: Timestamp) {
        self.made += 1;
        self.machines.push(Machine {
            name: format!("n{}", self.made),
            launch: self.spec.launch,
            created: now,
            age: 0,
            was_outdated: false,
            is_seen: false,
        });
    }

    /// What a worker does: it looks, and then writes.
    pub fn work(
        &mut self,
        order: &Order,
        spec_at: impl Fn(&Key) -> Option<Spec>,
        now: Timestamp,
    ) -> Sight {
        if !self.online {
            return Sight::Lost("no answer".into());
        }
        (self.machines.iter_mut()).for_each(|machine| machine.is_seen = true);
        let wanted = order
            .deliver
            .as_ref()
            .and_then(|key| Some((key, spec_at(key)?)));
        let wanted = wanted.filter(|(_, spec)| *spec != self.spec);
        let held = self.hand_edit.zip(wanted).map(|(edit, (_, spec))| Held {
            object: POOL.into(),
            holds: vec![HoldKind::Overwrite],
            digest: format!("{edit} {spec:?}"),
        });
        let is_held = held
            .as_ref()
            .is_some_and(|held| !order.consents.iter().any(|it| held.is_met_by(it)));
        let previews = order.previews.iter();
        let previews = previews.filter_map(|key| Some((key.clone(), self.preview(spec_at(key)?))));
        let look = Look {
            epoch: order.epoch,
            delivery: match wanted {
                None => Delivery::Landed,
                Some(_) if is_held => Delivery::Stopped("held".into()),
                Some(_) => Delivery::Writing("writing".into()),
            },
            held: Vec::from_iter(held),
            detail: order.is_watched.then(|| {
                Ok(Detail {
                    previews: previews.collect(),
                    unwritten: wanted
                        .map(|(_, spec)| self.preview(spec))
                        .unwrap_or_default(),
                    ..self.detail()
                })
            }),
            ..Look::default()
        };
        if let Some((key, spec)) = wanted.filter(|_| !is_held) {
            for machine in self
                .machines
                .iter_mut()
                .filter(|_| spec.launch != self.spec.launch)
            {
                machine.was_outdated = machine.launch != self.spec.launch;
            }
            (self.spec, self.hand_edit) = (spec, None);
            self.ran.insert(spec);
            self.mark = Mark {
                revision: key.clone(),
                committed: committed(key),
                written: Some(now),
                rejected: order.rejected.clone(),
                pools: ["web".into()].into(),
                ..Mark::default()
            };
        }
        Sight::Seen(Arc::new(look))
    }

    fn doomed_by(&self, spec: Spec) -> BTreeSet<String> {
        let doomed = self
            .machines
            .iter()
            .filter(|machine| machine.launch != spec.launch);
        doomed.map(|machine| machine.name.clone()).collect()
    }

    fn preview(&self, spec: Spec) -> Preview {
        let launches = spec.launch != self.spec.launch;
        let fields = [
            ("spec.template", launches),
            ("spec.limits", spec.limit != self.spec.limit),
        ];
        let touches = fields
            .into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(path, _)| Touch {
                object: POOL.into(),
                path: path.into(),
                launches: path == "spec.template",
            });
        let doomed = &self.doomed_by(spec) - &self.doomed_by(self.spec);
        let reaches_nodes = self.size == 0 || !self.doomed_by(spec).is_empty();
        Preview {
            digest: format!("{:?} {:?} {spec:?}", self.hand_edit, self.spec),
            touches: touches.collect(),
            nodes: doomed.len(),
            doomed,
            to_prove: BTreeMap::from_iter(
                (launches && reaches_nodes).then(|| (POOL.into(), ["web".into()].into())),
            ),
        }
    }

    fn detail(&self) -> Detail {
        let node = |machine: &Machine| Node {
            pool: "web".into(),
            created: Some(machine.created),
            drifted: machine.launch != self.spec.launch,
            leaving: false,
            registered: machine.has_joined(),
            join_deadline: None,
        };
        let stillborn = self
            .machines
            .iter()
            .find(|it| !it.has_joined() && it.age >= NOTICED);
        let errors = stillborn.map(|machine| {
            let error = Error {
                since: Some(machine.created),
                ..Error::default()
            };
            (format!("registration-failing on {POOL}"), error)
        });
        Detail {
            pools: ["web".into()].into(),
            claims: self
                .machines
                .iter()
                .map(|it| (it.name.clone(), node(it)))
                .collect(),
            errors: BTreeMap::from_iter(errors),
            marks: [(POOL.into(), self.mark.clone())].into(),
            ..Detail::default()
        }
    }
}
