# Whole outputs are in Journals, so whoever may read a Run may read those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "weir.metadata" (list . "view" "") }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - apiGroups: [weir.dev]
    resources: [{{ include "weir.kinds" . }}, approvals, journals, clusterflows, clusterschedules]
    verbs: [get, list, watch]
---
# Nobody but Weir writes a status or a Journal: either could make an effect happen twice.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "weir.metadata" (list . "edit" "") }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  - apiGroups: [weir.dev]
    resources: [{{ include "weir.kinds" . }}]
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
{{ include "weir.metadata" (list . "review" "") }}
rules:
  - apiGroups: [weir.dev]
    resources: [approvals]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [weir.dev]
    resources: [runs]
    verbs: [get]
