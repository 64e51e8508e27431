# No consolidation of busy nodes in office hours (UTC).
- op: add
  path: /spec/disruption/budgets/-
  value:
    nodes: "0"
    reasons: [Underutilized]
    schedule: 0 8 * * mon-fri
    duration: 10h
