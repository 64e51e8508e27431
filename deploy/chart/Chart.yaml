apiVersion: v2
name: fleetwright
description: The hub of Fleetwright, fleet-level GitOps for Karpenter
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [karpenter, gitops]
