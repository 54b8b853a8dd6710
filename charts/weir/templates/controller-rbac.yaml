{{- $kinds := include "weir.kinds" . -}}
# What the controller does in the namespaces that it serves. It may neither `escalate` nor `bind`, so this also has
# to hold everything that it grants to executors.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "weir.metadata" (list . "controller" "") }}
rules:
  - apiGroups: [weir.dev]
    resources: [{{ $kinds }}]
    verbs: [get, list, watch]
  - apiGroups: [weir.dev]
    resources: [{{ replace "," "/status," $kinds }}/status]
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
{{- if not .Values.namespaces }}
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
{{ include "weir.metadata" (list . "flows" "") }}
rules:
  - apiGroups: [weir.dev]
    resources: [clusterflows]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "weir.metadata" (list . "flows" "") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "weir.name" . }}-flows}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts"}
{{- end }}
{{- range .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty . | ternary "ClusterRoleBinding" "RoleBinding" }}
{{ include "weir.metadata" (list $ "controller" .) }}
{{ include "weir.binding" (list $ "ClusterRole" "controller") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "weir.metadata" (list . "leader" .Release.Namespace) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "weir.name" . }}-leader]
    verbs: [get, list, watch, update]
  {{- if .Values.webhook.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "weir.name" . }}-webhook]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "weir.metadata" (list . "leader" .Release.Namespace) }}
{{ include "weir.binding" (list . "Role" "leader") }}
