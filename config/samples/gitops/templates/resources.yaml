{{- /* Read as data, so that Helm leaves the braces in these files alone. */}}
{{- range $path, $_ := .Files.Glob "resources/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
