apiVersion: v1
kind: ServiceAccount
{{ include "weir.metadata" (list . "controller" .Release.Namespace) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "weir.metadata" (list . "controller" .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "weir.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- /* Kustomize can replace an image in an annotation, but not in an argument. */}}
        weir.dev/executor-image: {{ include "weir.image" . | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "weir.name" . }}-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ include "weir.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --listen=0.0.0.0:8080
            - --lease={{ include "weir.name" . }}-leader
            {{- if .Values.webhook.enabled }}
            - --webhook={{ include "weir.name" . }}-webhook
            {{- end }}
            - --trigger-listen=0.0.0.0:8081
            - --trigger-url={{ (.Values.triggers).url | default (printf "http://%s-triggers.$(POD_NAMESPACE).svc" (include "weir.name" .)) }}
            - --executor-image=$(EXECUTOR_IMAGE)
            - --executor-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.image.pullSecrets }}
            - --executor-pull-secret={{ . }}
            {{- end }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if not .Values.allowCode }}
            - --no-code
            {{- end }}
            {{- with .Values.defaultPool }}
            {{- /* Doubled, or the kubelet would expand a $(NAME) that is meant for the executor's container. */}}
            - {{ print "--default-pool=" (toJson .) | replace "$" "$$" | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: EXECUTOR_IMAGE
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['weir.dev/executor-image']"}}
            - name: WEIR_LOG
              value: {{ quote .Values.logLevel }}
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
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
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
              {{- include "weir.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "weir.metadata" (list . "controller" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
---
apiVersion: v1
kind: Service
{{ include "weir.metadata" (list . "metrics" .Release.Namespace) }}
spec:
  selector:
    {{- include "weir.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: http}
---
# Apart from the metrics, so that an Ingress can expose this alone.
apiVersion: v1
kind: Service
{{ include "weir.metadata" (list . "triggers" .Release.Namespace) }}
spec:
  selector:
    {{- include "weir.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: triggers}
