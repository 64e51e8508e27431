apiVersion: v2
name: pools
description: Karpenter's NodePools and their EC2NodeClass
version: 1.0.0
