# Generated from the chart by `make generate`. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-controller
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
      app.kubernetes.io/instance: "weir"
      app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-controller
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
---
# What the controller does in the namespaces that it serves. It may neither `escalate` nor `bind`, so this also has
# to hold everything that it grants to executors.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-controller
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [weir.dev]
    resources: [flows, runs, models, connections, executorpools]
    verbs: [get, list, watch]
  - apiGroups: [weir.dev]
    resources: [flows/status, runs/status, models/status, connections/status, executorpools/status]
    verbs: [get, update, patch]
  # Child Runs, expired Runs, and the default pool.
  - apiGroups: [weir.dev]
    resources: [runs, executorpools]
    verbs: [create, patch, delete]
  # Some clusters ask for this before an owned object may hold up its owner's deletion.
  - apiGroups: [weir.dev]
    resources: [runs/finalizers, executorpools/finalizers]
    verbs: [update]
  # Never update or patch: neither the controller nor an executor can decide an Approval.
  - apiGroups: [weir.dev]
    resources: [approvals]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [weir.dev]
    resources: [approvals/status]
    verbs: [update]
  - apiGroups: [weir.dev]
    resources: [journals]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [pods, serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Never list or watch: a Secret is only read when a Model or Connection names it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
# Whole outputs are in Journals, so whoever may read a Run may read those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-view
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [weir.dev]
    resources: [flows, runs, models, connections, executorpools, approvals, journals]
    verbs: [get, list, watch]
---
# Nobody but Weir writes a status or a Journal: either could make an effect happen twice.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-edit
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [weir.dev]
    resources: [flows, runs, models, connections, executorpools]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [weir.dev]
    resources: [journals]
    verbs: [get, list, watch]
  - apiGroups: [weir.dev]
    resources: [approvals]
    verbs: [get, list, watch, update, patch]
---
# For people who decide Approvals, and change nothing else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-review
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [weir.dev]
    resources: [approvals]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [weir.dev]
    resources: [runs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weir-controller
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-controller}
subjects:
  - {kind: ServiceAccount, name: weir-controller, namespace: "weir-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weir-leader
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [weir-leader]
    verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: weir-leader
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: weir-leader}
subjects:
  - {kind: ServiceAccount, name: weir-controller, namespace: "weir-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-metrics
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-controller
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
      app.kubernetes.io/instance: "weir"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: weir
        app.kubernetes.io/name: weir
      annotations:
        weir.dev/executor-image: "weir:0.1.0"
    spec:
      serviceAccountName: weir-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "weir:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --listen=0.0.0.0:8080
            - --lease=weir-leader
            - --executor-image=$(EXECUTOR_IMAGE)
            - --executor-pull-policy=IfNotPresent
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: EXECUTOR_IMAGE
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['weir.dev/executor-image']"}}
            - name: WEIR_LOG
              value: "info"
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: weir
              app.kubernetes.io/instance: "weir"
              app.kubernetes.io/component: controller
