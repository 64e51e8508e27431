//! The pieces from which the pages are made.

pub mod budgets;
pub mod chart;
pub mod cluster_filter;
pub mod cluster_map;
pub mod consent;
pub mod diff;
pub mod finding;
pub mod list;
pub mod node_map;
pub mod pipeline;
pub mod plan;
pub mod search_term;
pub mod text;
pub mod timeline;
pub mod widgets;
