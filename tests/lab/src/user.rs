//! Who can call a lab cluster.

/// Each party has its own user, so that the audit log tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// Fleetwright, with the rights that `deploy/rbac` gives for managing, and no more.
    Product,
    /// Fleetwright, with those for observing.
    Observer,
    /// Fleetwright with no rights, until a test calls [`Cluster::grant`](crate::Cluster::grant).
    Restricted,
    /// The test itself. Its requests are not logged.
    Admin,
    /// Karpenter or its stand-in. Only its writes are logged.
    Karpenter,
}

impl User {
    pub(crate) const ALL: [Self; 5] = [
        Self::Product,
        Self::Observer,
        Self::Restricted,
        Self::Admin,
        Self::Karpenter,
    ];

    /// The name that the API server knows, as in a role binding.
    pub fn name(self) -> &'static str {
        match self {
            Self::Product => "fleetwright",
            Self::Observer => "observer",
            Self::Restricted => "restricted",
            Self::Admin => "admin",
            Self::Karpenter => "karpenter",
        }
    }

    pub(crate) fn group(self) -> &'static str {
        match self {
            Self::Product => "fleetwright:manage",
            Self::Observer => "fleetwright:observe",
            Self::Admin | Self::Karpenter => "system:masters",
            Self::Restricted => "restricted",
        }
    }

    pub(crate) fn token(self, secret: &str) -> String {
        format!("{}-{secret}", self.name())
    }
}
