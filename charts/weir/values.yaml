# The one image of the controller and the executors, built from the Dockerfile.
image:
  repository: weir
  # By default, the chart's appVersion.
  tag: ""
  # `sha256:…`, to pin the image's content.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Each must exist in the release's namespace and in every namespace that has Runs.
  pullSecrets: []

# Controllers. One leads, and the others stand by to take over.
replicas: 2

# The namespaces to serve, which must exist. With none listed, Weir serves all of them.
namespaces: []

# The spec of the ExecutorPool for namespaces that have none named `default`, such as {maxReplicas: 3}.
defaultPool: {}

# With false, `code` nodes end in `denied` on every pool.
allowCode: true

# error, warn, info, debug or trace, or a filter such as `info,weir::controller=debug`.
logLevel: info

crds:
  # Whether this release owns the CRDs. Only one in a cluster can. Uninstalling leaves them, and so users' objects.
  install: true

webhook:
  # Whether `kubectl apply` refuses a broken Flow, Run, Model, Connection or pool. Without it, only status says so.
  enabled: true

triggers:
  # Where senders reach the Service of Triggers, such as https://hooks.example.com. By default, its name in the cluster.
  url: ""

rbac:
  # Whether Kubernetes' view, edit and admin roles cover Weir's kinds.
  aggregate: true

# The rest is for the controller's pods. Executors' pods are set by defaultPool.podTemplate.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
