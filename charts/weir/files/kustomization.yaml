# Generated from the chart by `make generate`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/approvals.weir.dev.yaml
  - crds/clusterflows.weir.dev.yaml
  - crds/clusterschedules.weir.dev.yaml
  - crds/connections.weir.dev.yaml
  - crds/executorpools.weir.dev.yaml
  - crds/flows.weir.dev.yaml
  - crds/journals.weir.dev.yaml
  - crds/models.weir.dev.yaml
  - crds/runs.weir.dev.yaml
  - crds/schedules.weir.dev.yaml
  - crds/skills.weir.dev.yaml
  - crds/triggers.weir.dev.yaml
