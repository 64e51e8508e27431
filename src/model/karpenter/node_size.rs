//! How much of each resource a machine has, and how much of that is left for pods.

use std::ops::{Add, Sub};

pub const MIB: f64 = 1_048_576.0;
pub const GIB: f64 = 1024.0 * MIB;

/// The resources that every node has, in cores and bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    pub cpu: f64,
    pub memory: f64,
    pub storage: f64,
}

/// A node, as its provider reckons before it is launched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeSize {
    /// What counts against a pool's limits.
    pub capacity: Resources,
    pub allocatable: Resources,
}

impl Resources {
    pub fn from_fn(amount: impl Fn(&str) -> f64) -> Self {
        Self {
            cpu: amount("cpu"),
            memory: amount("memory"),
            storage: amount("ephemeral-storage"),
        }
    }

    /// `None` for an extended resource.
    pub fn get(self, name: &str) -> Option<f64> {
        match name {
            "cpu" => Some(self.cpu),
            "memory" => Some(self.memory),
            "ephemeral-storage" => Some(self.storage),
            _ => None,
        }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cpu: self.cpu + other.cpu,
            memory: self.memory + other.memory,
            storage: self.storage + other.storage,
        }
    }
}

/// Stops at zero.
impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            cpu: (self.cpu - other.cpu).max(0.0),
            memory: (self.memory - other.memory).max(0.0),
            storage: (self.storage - other.storage).max(0.0),
        }
    }
}
