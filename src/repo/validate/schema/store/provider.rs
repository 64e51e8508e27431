//! Each provider ships its own NodePool CRD: the common one, with a few rules or defaults of its own.

use std::sync::{Arc, OnceLock};

use crate::model::karpenter::{Crd, GroupKind, Provider};

const TEMPLATE: &str =
    "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/template";

/// `None` where we know of nothing that the provider adds.
pub fn pool_crd(provider: &Provider) -> Option<Arc<Crd>> {
    const PROVIDERS: usize = Provider::ALL.len();
    static CRDS: [OnceLock<Option<Arc<Crd>>>; PROVIDERS] = [const { OnceLock::new() }; PROVIDERS];
    let (_, crd) = (Provider::ALL.iter().zip(&CRDS)).find(|(each, _)| **each == provider)?;
    crd.get_or_init(|| extend(provider)).clone()
}

fn extend(provider: &Provider) -> Option<Arc<Crd>> {
    let edit = provider.pool_schema?;
    let mut document = super::built_in()
        .get(&GroupKind::pool())?
        .document()
        .clone();
    edit(provider, document.pointer_mut(TEMPLATE)?)?;
    Crd::try_from(document).ok().map(Arc::new)
}
