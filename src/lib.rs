//! Fleetwright.
