{{/* What the release's objects are named after. It leaves room for a suffix of 11 characters. */}}
{{- define "weir.name" -}}
{{ contains "weir" .Release.Name | ternary .Release.Name (print .Release.Name "-weir") | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: controller
{{- end }}

{{- define "weir.labels" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object, from (list $ SUFFIX NAMESPACE). NAMESPACE is empty for the cluster's scope. */}}
{{- define "weir.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "weir.name" $root }}-{{ index . 1 }}
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "weir.labels" $root | nindent 4 }}
{{- end }}

{{/* What binds a role to the controller, from (list $ KIND SUFFIX). */}}
{{- define "weir.binding" -}}
{{- $root := first . -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ include "weir.name" $root }}-{{ last . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "weir.name" $root }}-controller, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}

{{/* A tag of digits alone is a number to Helm, which would print a long one with an exponent. */}}
{{- define "weir.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The kinds that users write. Each has a status, which only Weir writes. */}}
{{- define "weir.kinds" -}}
flows, schedules, runs, models, connections, triggers, skills, executorpools
{{- end }}
