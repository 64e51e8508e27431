//! Which of a cluster's catalogues counts.

use super::Catalog;

/// Those at hand for one cluster, in the order in which they win.
#[derive(Clone, Copy, Debug, Default)]
pub struct Catalogs<'a> {
    /// `catalog:` in `fleet.yaml`.
    pub given: Option<&'a Catalog>,
    /// From the cluster's Karpenter.
    pub published: Option<&'a Catalog>,
    /// By `catalog pull`.
    pub saved: Option<&'a Catalog>,
}

impl<'a> Catalogs<'a> {
    pub fn instance_types(self) -> Option<&'a Catalog> {
        self.given.or(self.published).or(self.saved)
    }

    /// A `catalog:` that only describes instance types hides no prices.
    pub fn prices(self) -> Option<&'a Catalog> {
        self.given
            .filter(|it| it.types.has_prices)
            .or(self.published)
            .or(self.saved)
    }
}
