{{- if .Values.webhook.enabled }}
{{- $name := print (include "weir.name" .) "-webhook" }}
# It fails open: while no controller answers, a broken object gets in, and its Ready condition says what is wrong.
# The controller fills in the caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "weir.metadata" (list . "webhook" "") }}
webhooks:
  - name: validate.weir.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}, path: /validate}
    {{- with .Values.namespaces }}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
    {{- end }}
    rules:
      - apiGroups: [weir.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [{{ include "weir.kinds" . }}{{ if not .Values.namespaces }}, clusterflows, clusterschedules{{ end }}]
    matchConditions:
      # Such a Run holds no graph to check, and the call would add to the latency of every one.
      - name: not-a-run-of-a-named-flow
        expression: >-
          request.kind.kind != 'Run' || request.operation == 'CREATE' && !has(object.spec.parent)
          && (has(object.spec.flow) || !has(object.spec.flowRef))
---
apiVersion: v1
kind: Service
{{ include "weir.metadata" (list . "webhook" .Release.Namespace) }}
spec:
  selector:
    {{- include "weir.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The controller fills it in. It is made here so that the controller needs no right to create Secrets.
apiVersion: v1
kind: Secret
{{ include "weir.metadata" (list . "webhook" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "weir.metadata" (list . "webhook" "") }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "weir.metadata" (list . "webhook" "") }}
{{ include "weir.binding" (list . "ClusterRole" "webhook") }}
{{- end }}
