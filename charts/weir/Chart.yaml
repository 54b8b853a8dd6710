apiVersion: v2
name: weir
description: A Kubernetes operator that runs AI agent workflows, durably and in milliseconds a step
type: application
version: 0.1.0
appVersion: 0.1.0
# Executors select their Runs by a field of the status, which custom resources allow from this version on.
kubeVersion: ">=1.31.0-0"
keywords: [operator, workflow, agents, llm]
