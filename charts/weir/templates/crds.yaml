{{- /*
Templates, because Helm never upgrades what is in a chart's crds/ folder. They are read as data, so the template
syntax in their descriptions stays text.
*/}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $metadata := required (print $path " is not a manifest: " $crd.Error) $crd.metadata }}
{{- $_ := merge $metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
