//! The questions that decisions ask of an [`Observed`] cluster.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Knowledge, Observed};
use crate::model::karpenter::{
    Catalogs, Claim, GroupKind, LiveObject, Minor, Node, ObjectId, PoolSpec, Role,
};
use crate::model::workload::Workloads;

impl Observed {
    /// Whether it serves only Karpenter's v1beta1.
    pub fn is_old(&self) -> bool {
        (self.kinds.get(&GroupKind::pool())).is_some_and(|view| view.api.is_old())
    }

    /// The pools, classes and overlays that could be read.
    pub fn objects(&self) -> impl Iterator<Item = &LiveObject> {
        let known = self.kinds.values().flat_map(|view| &view.objects);
        known.flat_map(|objects| objects.values().map(Arc::as_ref))
    }

    /// Why [`objects`](Self::objects) is not all of them, if it is not.
    pub fn unread(&self) -> Option<&super::Unknown> {
        (self.kinds.values()).find_map(|view| view.objects.as_ref().err())
    }

    /// The pools, or none if they could not be read.
    pub fn pools(&self) -> impl Iterator<Item = &LiveObject> {
        let view = self.kinds.get(&GroupKind::pool()).into_iter();
        let known = view.flat_map(|view| &view.objects);
        known.flat_map(|objects| objects.values().map(Arc::as_ref))
    }

    /// The classes that could be read.
    pub fn classes(&self) -> impl Iterator<Item = &LiveObject> {
        let views = self
            .kinds
            .iter()
            .filter(|(kind, _)| kind.role() == Some(Role::Class));
        let known = views.flat_map(|(_, view)| &view.objects);
        known.flat_map(|objects| objects.values().map(Arc::as_ref))
    }

    pub fn kubernetes(&self) -> Option<Minor> {
        Minor::of(self.kubernetes_version.as_deref()?)
    }

    /// Adds its own to those of the repository.
    pub fn catalogs<'a>(&'a self, of_repository: Catalogs<'a>) -> Catalogs<'a> {
        Catalogs {
            published: self.catalog.as_ref(),
            ..of_repository
        }
    }

    /// The object, if it exists and its kind could be read.
    pub fn get(&self, id: &ObjectId) -> Option<&LiveObject> {
        let objects = self.kinds.get(&id.kind)?.objects.as_ref().ok()?;
        objects.get(&id.name).map(Arc::as_ref)
    }

    pub fn claims_of<'a>(&'a self, pool: &'a str) -> Knowledge<impl Iterator<Item = &'a Claim>> {
        let claims = self.claims.as_ref().map_err(Clone::clone)?.values();
        Ok(claims
            .map(Arc::as_ref)
            .filter(move |claim| claim.pool() == Some(pool)))
    }

    pub fn running_claims_of<'a>(
        &'a self,
        pool: &'a str,
    ) -> Knowledge<impl Iterator<Item = &'a Claim>> {
        Ok(self.claims_of(pool)?.filter(|claim| claim.is_running()))
    }

    /// Ours or not.
    pub fn pools_using(&self, class: &ObjectId) -> Knowledge<Vec<&LiveObject>> {
        let view = self.kinds.get(&GroupKind::pool());
        if let Some(Err(unknown)) = view.map(|view| &view.objects) {
            return Err(unknown.clone());
        }
        Ok(self
            .pools()
            .filter(|pool| PoolSpec(&pool.spec).class().as_ref() == Some(class))
            .collect())
    }

    pub fn known_workloads(&self) -> Option<&Workloads> {
        self.workloads.as_ref()?.as_deref().ok()
    }

    /// The claims that have a node, by the node's name.
    pub fn claims_by_node(&self) -> HashMap<&str, &Claim> {
        let claims = self.claims.iter().flat_map(|claims| claims.values());
        let named = claims.filter_map(|claim| Some((claim.status.node_name.as_deref()?, &**claim)));
        named.collect()
    }

    /// Whether its node has worked, and is no longer Ready.
    pub fn is_dead(&self, claim: &Claim) -> bool {
        claim.status.conditions.is_true("Initialized")
            && self.node_of(claim).is_some_and(|node| !node.is_ready())
    }

    /// A claim's Node, if it has joined and Nodes could be read.
    pub fn node_of(&self, claim: &Claim) -> Option<&Node> {
        self.nodes
            .as_ref()
            .ok()?
            .get(claim.status.node_name.as_deref()?)
            .map(Arc::as_ref)
    }
}
