//! Carries the workers' views to the rollout controller, so that it reads only those that changed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Notify;

use super::ClusterView;

/// By cluster name.
pub type Views = BTreeMap<String, Arc<ClusterView>>;

#[derive(Debug, Default)]
pub struct Inbox {
    views: Mutex<Views>,
    pub wake: Notify,
}

impl Inbox {
    pub fn post(&self, view: &Arc<ClusterView>) {
        let mut views = self.views.lock().unwrap_or_else(PoisonError::into_inner);
        views.insert(view.status.name.clone(), Arc::clone(view));
    }

    pub fn take(&self) -> Views {
        std::mem::take(&mut self.views.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
