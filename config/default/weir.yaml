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
# The controller fills it in. It is made here so that the controller needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: weir-webhook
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
    resources: [flows, schedules, runs, models, connections, triggers, skills, executorpools]
    verbs: [get, list, watch]
  - apiGroups: [weir.dev]
    resources: [flows/status, schedules/status, runs/status, models/status, connections/status, triggers/status, skills/status, executorpools/status]
    verbs: [patch]
  # Never update or patch: neither the controller nor an executor can decide an Approval.
  - apiGroups: [weir.dev]
    resources: [approvals]
    verbs: [get, list, watch, create]
  - apiGroups: [weir.dev]
    resources: [approvals/status]
    verbs: [patch]
  # Child Runs and expired Runs.
  - apiGroups: [weir.dev]
    resources: [runs]
    verbs: [create, patch, delete]
  - apiGroups: [weir.dev]
    resources: [journals]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [weir-executor]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    resourceNames: [weir-executor]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Files that flows read, and uploads.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # Never list or watch: a Secret is only read when a Model, Connection or Trigger names it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [weir.dev]
    resources: [clusterflows, clusterschedules]
    verbs: [get, list, watch]
  - apiGroups: [weir.dev]
    resources: [clusterflows/status, clusterschedules/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
# Executors read the ClusterFlows that they run. No Role can grant that, RBAC cannot name one service account of every
# namespace, and the controller must not write ClusterRoleBindings. A ClusterFlow holds nothing secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-flows
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [weir.dev]
    resources: [clusterflows]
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
    resources: [flows, schedules, runs, models, connections, triggers, skills, executorpools, approvals, journals, clusterflows, clusterschedules]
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
    resources: [flows, schedules, runs, models, connections, triggers, skills, executorpools]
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
kind: ClusterRole
metadata:
  name: weir-webhook
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [weir-webhook]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weir-flows
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-flows}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts"}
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
kind: ClusterRoleBinding
metadata:
  name: weir-webhook
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-webhook}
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
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [weir-webhook]
    verbs: [get, update]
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
# Apart from the metrics, so that an Ingress can expose this alone.
apiVersion: v1
kind: Service
metadata:
  name: weir-triggers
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
    - {name: http, port: 80, targetPort: triggers}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-webhook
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
    - {name: webhook, port: 443, targetPort: webhook}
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
            - --webhook=weir-webhook
            - --trigger-listen=0.0.0.0:8081
            - --trigger-url=http://weir-triggers.$(POD_NAMESPACE).svc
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
            - {name: triggers, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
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
---
# It fails open: while no controller answers, a broken object gets in, and its Ready condition says what is wrong.
# The controller fills in the caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: weir-webhook
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: validate.weir.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: weir-webhook, namespace: "weir-system", path: /validate}
    rules:
      - apiGroups: [weir.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [flows, schedules, runs, models, connections, triggers, skills, executorpools, clusterflows, clusterschedules]
    matchConditions:
      # Such a Run holds no graph to check, and the call would add to the latency of every one.
      - name: not-a-run-of-a-named-flow
        expression: >-
          request.kind.kind != 'Run' || request.operation == 'CREATE' && !has(object.spec.parent)
          && (has(object.spec.flow) || !has(object.spec.flowRef))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: weir-approvals
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [weir.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [approvals]}
  variables:
    - {name: edited, expression: "oldObject == null ? [] : (dyn(object.spec).filter(f, !(f in dyn(oldObject.spec))) + dyn(oldObject.spec).filter(f, !(f in dyn(object.spec)) || dyn(object.spec)[f] != dyn(oldObject.spec)[f]))"}
    - {name: deciding, expression: "'decision' in variables.edited && has(object.spec.decision)"}
    - {name: users, expression: "dyn(object.spec).?reviewers.?users.orValue([]).map(name, string(name))"}
    - {name: groups, expression: "dyn(object.spec).?reviewers.?groups.orValue([]).map(name, string(name))"}
    - {name: edits, expression: "dyn(object.spec).?decision.?edits.orValue({}).map(field, string(field))"}
    - {name: delegates, expression: "dyn(object.spec).?decision.?delegateTo.orValue({})"}
  validations:
    - expression: "oldObject != null || (request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':weir-executor' && !has(object.spec.decision))"
      message: only an executor creates an Approval, and it creates it undecided
      reason: Forbidden
    - expression: variables.edited.all(field, field == 'decision')
      message: an Approval's question and reviewers cannot be changed; to hand it on, decide it as `delegated`
      reason: Forbidden
    # The garbage collector removes the owner when a Run is deleted without its dependents.
    - expression: >-
        oldObject == null
        || (object.metadata.?labels[?'weir.dev/run-uid'] == oldObject.metadata.?labels[?'weir.dev/run-uid']
        && (!has(dyn(object.metadata).ownerReferences)
        || dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences))
      message: an Approval cannot be moved to another owner
      reason: Forbidden
    - expression: "!('decision' in variables.edited) || !has(oldObject.spec.decision)"
      messageExpression: "'this Approval has already been decided, by ' + oldObject.spec.decision.by"
      reason: Forbidden
    - expression: "!variables.deciding || oldObject.?status.?phase.orValue('Pending') == 'Pending'"
      messageExpression: "'this Approval is ' + oldObject.status.phase + ', so a decision would do nothing'"
      reason: Forbidden
    - expression: >-
        !variables.deciding || size(variables.users) + size(variables.groups) == 0
        || request.userInfo.username in variables.users
        || request.userInfo.?groups.orValue([]).exists(group, group in variables.groups)
      messageExpression: >-
        request.userInfo.username + ' is not a reviewer of this Approval, which is for '
        + (variables.users + variables.groups.map(group, 'group ' + group)).join(', ')
      message: only a reviewer may decide this Approval
      reason: Forbidden
    - expression: "!variables.deciding || object.spec.decision.?by.orValue('') == request.userInfo.username"
      messageExpression: >-
        'a decision must say who makes it: put "by": "' + request.userInfo.username + '" in spec.decision'
      reason: Forbidden
    - expression: >-
        !variables.deciding || variables.edits.all(field,
        object.spec.decision.verdict == 'approved' && field in object.spec.?editable.orValue([]))
      messageExpression: >-
        'edits need the verdict `approved`, and the editable fields are [' + object.spec.?editable.orValue([]).join(', ') + ']'
    - expression: >-
        !variables.deciding
        || (object.spec.decision.verdict == 'delegated') == variables.delegates.exists(kind, size(variables.delegates[kind]) > 0)
      message: the verdict `delegated`, and no other, needs `delegateTo`
    - expression: >-
        !variables.deciding
        || variables.delegates.all(kind, variables.delegates[kind].all(name, type(name) == string && name != ''))
      message: "`delegateTo` takes names, as text"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: weir-runs
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [weir.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [runs]}
  variables:
    - {name: fixed, expression: "(oldObject == null ? [] : (dyn(object.spec).filter(f, !(f in dyn(oldObject.spec))) + dyn(oldObject.spec).filter(f, !(f in dyn(object.spec)) || dyn(object.spec)[f] != dyn(oldObject.spec)[f]))).filter(field, !(field in ['cancel', 'ttl']))"}
  validations:
    # A child takes its input and its Flows from its parent's journal, and its parent takes its output.
    - expression: "oldObject != null || !has(object.spec.parent) || request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':weir-executor'"
      message: spec.parent is set only by an executor, on the child Runs that it creates
      reason: Forbidden
    - expression: size(variables.fixed) == 0
      messageExpression: >-
        'only `cancel` and `ttl` of a Run may change, not `' + string(variables.fixed[0]) + '`; create another Run'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: weir-pools
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [weir.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [executorpools]}
  matchConditions:
    - {name: spec-is-written, expression: "oldObject == null || oldObject.?spec != object.?spec"}
  validations:
    - expression: authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
      message: an ExecutorPool decides what pods run, so writing one needs the right to create pods in its namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: weir-secrets-of-connections
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [weir.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [connections]}
  matchConditions:
    - {name: spec-is-written, expression: "oldObject == null || oldObject.?spec != object.?spec"}
    - {name: may-not-read-all, expression: "!authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()"}
  variables:
    - name: mentions
      expression: |-
        [
          string(object.?spec.?a2a.?basicAuth.?passwordFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?a2a.?basicAuth.?usernameFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?a2a.?bearerTokenFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?a2a.?headers.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?a2a.?oauth2.?clientIdFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?a2a.?oauth2.?clientSecretFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?a2a.?oauth2.?parameters.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?a2a.?proxy.?urlFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?a2a.?query.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?a2a.?tls.?caFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?a2a.?tls.?certFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?a2a.?tls.?keyFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?a2a.?urlFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?http.?basicAuth.?passwordFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?http.?basicAuth.?usernameFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?http.?bearerTokenFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?http.?headers.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?http.?oauth2.?clientIdFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?http.?oauth2.?clientSecretFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?http.?oauth2.?parameters.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?http.?proxy.?urlFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?http.?query.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?http.?tls.?caFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?http.?tls.?certFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?http.?tls.?keyFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?http.?urlFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?mcp.?basicAuth.?passwordFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?mcp.?basicAuth.?usernameFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?mcp.?bearerTokenFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?mcp.?headers.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?mcp.?oauth2.?clientIdFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?mcp.?oauth2.?clientSecretFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?mcp.?oauth2.?parameters.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?mcp.?proxy.?urlFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?mcp.?query.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?mcp.?tls.?caFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?mcp.?tls.?certFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?mcp.?tls.?keyFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?mcp.?urlFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?postgres.?passwordFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?postgres.?urlFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?s3.?accessKeyIdFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?s3.?secretAccessKeyFrom.?secretKeyRef.?name.orValue(''))
        ].join(' ').split(' ').filter(name, name != '')
    - name: names
      expression: >-
        [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63]
        .filter(i, i < size(variables.mentions) && variables.mentions.indexOf(variables.mentions[i]) == i)
        .map(i, variables.mentions[i])
  validations:
    - expression: size(variables.mentions) <= 64 && size(variables.names) <= 16
      message: only someone who may get every Secret of the namespace may name more than 16 of them, or 64 keys
      reason: Forbidden
    - expression: "size(variables.names) <= 0 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[0]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[0] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 1 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[1]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[1] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 2 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[2]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[2] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 3 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[3]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[3] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 4 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[4]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[4] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 5 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[5]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[5] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 6 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[6]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[6] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 7 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[7]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[7] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 8 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[8]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[8] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 9 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[9]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[9] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 10 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[10]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[10] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 11 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[11]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[11] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 12 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[12]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[12] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 13 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[13]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[13] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 14 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[14]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[14] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 15 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[15]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[15] + ', which you may not get'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: weir-secrets-of-models
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [weir.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [models]}
  matchConditions:
    - {name: spec-is-written, expression: "oldObject == null || oldObject.?spec != object.?spec"}
    - {name: may-not-read-all, expression: "!authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()"}
  variables:
    - name: mentions
      expression: |-
        [
          string(object.?spec.?apiKeyFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?aws.?accessKeyIdFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?aws.?secretAccessKeyFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?aws.?sessionTokenFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?basicAuth.?passwordFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?basicAuth.?usernameFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?bearerTokenFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?headers.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?oauth2.?clientIdFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?oauth2.?clientSecretFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?oauth2.?parameters.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?proxy.?urlFrom.?secretKeyRef.?name.orValue('')),
          object.?spec.?query.orValue([]).map(v0, [
            string(v0.?valueFrom.?secretKeyRef.?name.orValue(''))
          ].join(' ')).join(' '),
          string(object.?spec.?tls.?caFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?tls.?certFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?tls.?keyFrom.?secretKeyRef.?name.orValue(''))
        ].join(' ').split(' ').filter(name, name != '')
    - name: names
      expression: >-
        [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63]
        .filter(i, i < size(variables.mentions) && variables.mentions.indexOf(variables.mentions[i]) == i)
        .map(i, variables.mentions[i])
  validations:
    - expression: size(variables.mentions) <= 64 && size(variables.names) <= 16
      message: only someone who may get every Secret of the namespace may name more than 16 of them, or 64 keys
      reason: Forbidden
    - expression: "size(variables.names) <= 0 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[0]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[0] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 1 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[1]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[1] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 2 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[2]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[2] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 3 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[3]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[3] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 4 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[4]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[4] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 5 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[5]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[5] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 6 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[6]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[6] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 7 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[7]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[7] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 8 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[8]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[8] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 9 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[9]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[9] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 10 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[10]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[10] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 11 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[11]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[11] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 12 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[12]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[12] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 13 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[13]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[13] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 14 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[14]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[14] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 15 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[15]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[15] + ', which you may not get'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: weir-secrets-of-triggers
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [weir.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [triggers]}
  matchConditions:
    - {name: spec-is-written, expression: "oldObject == null || oldObject.?spec != object.?spec"}
    - {name: may-not-read-all, expression: "!authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()"}
  variables:
    - name: mentions
      expression: |-
        [
          string(object.?spec.?auth.?bearer.?tokenFrom.?secretKeyRef.?name.orValue('')),
          string(object.?spec.?auth.?hmac.?secretFrom.?secretKeyRef.?name.orValue(''))
        ].join(' ').split(' ').filter(name, name != '')
    - name: names
      expression: >-
        [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63]
        .filter(i, i < size(variables.mentions) && variables.mentions.indexOf(variables.mentions[i]) == i)
        .map(i, variables.mentions[i])
  validations:
    - expression: size(variables.mentions) <= 64 && size(variables.names) <= 16
      message: only someone who may get every Secret of the namespace may name more than 16 of them, or 64 keys
      reason: Forbidden
    - expression: "size(variables.names) <= 0 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[0]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[0] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 1 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[1]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[1] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 2 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[2]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[2] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 3 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[3]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[3] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 4 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[4]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[4] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 5 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[5]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[5] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 6 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[6]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[6] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 7 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[7]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[7] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 8 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[8]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[8] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 9 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[9]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[9] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 10 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[10]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[10] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 11 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[11]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[11] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 12 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[12]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[12] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 13 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[13]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[13] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 14 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[14]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[14] + ', which you may not get'"
      reason: Forbidden
    - expression: "size(variables.names) <= 15 || authorizer.group('').resource('secrets').namespace(request.namespace).name(variables.names[15]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[15] + ', which you may not get'"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: weir-approvals
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: weir-approvals
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: weir-runs
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: weir-runs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: weir-pools
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: weir-pools
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: weir-secrets-of-connections
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: weir-secrets-of-connections
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: weir-secrets-of-models
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: weir-secrets-of-models
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: weir-secrets-of-triggers
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/instance: "weir"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: weir-secrets-of-triggers
  validationActions: [Deny]
