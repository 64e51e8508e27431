//! The program against the real Karpenter controller, with Deployments running.
//!
//! `make test-karpenter` runs these, and `make test` leaves them out: building the controller needs Go.

mod adoption;
mod churn;
mod emergencies;
mod environment;
mod forecast;
mod health;
mod images;
mod member;
mod retirement;
mod rollout;
mod workloads;
