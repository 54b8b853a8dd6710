# Two webhooks: GitHub signs its requests, and Alertmanager sends a token. See docs/triggers.md.
#
#   kubectl create secret generic hooks --from-literal=github=… --from-literal=alertmanager=…
#   kubectl apply -f config/samples/triggers.yaml
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: announce
spec:
  nodes:
    - name: say
      template:
        text: "{{ state.source }}: {{ input.title }}"
---
apiVersion: weir.dev/v1alpha1
kind: Trigger
metadata:
  name: github
spec:
  auth:
    hmac:
      secretFrom:
        secretKeyRef: {name: hooks, key: github}
  when: headers['x-github-event'] == 'issues' and body.action == 'opened'
  dedupeKey: "{{ body.issue.id }}"
  run:
    flowRef: {name: announce}
    input:
      title: "{{ body.issue.title }}"
    state:
      source: GitHub
---
apiVersion: weir.dev/v1alpha1
kind: Trigger
metadata:
  name: alerts
spec:
  auth:
    bearer:
      tokenFrom:
        secretKeyRef: {name: hooks, key: alertmanager}
  when: body.status == 'firing'
  dedupeKey: "{{ body.groupKey }} {{ body.alerts | map(attribute='startsAt') | max }}"
  limits:
    perMinute: 30
  run:
    flowRef: {name: announce}
    input:
      title: "{{ body.commonLabels.alertname }}"
    state:
      source: Alertmanager
