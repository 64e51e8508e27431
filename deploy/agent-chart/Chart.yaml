apiVersion: v2
name: fleetwright-agent
description: Connects a cluster to a Fleetwright hub that cannot reach it
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [karpenter, gitops]
