# One flow for the whole cluster, run on weekday mornings in this namespace and every night in those that opt in.
#
#   weir next config/samples/schedules.yaml
#   kubectl apply -f config/samples/schedules.yaml
#   weir submit --schedule morning --watch
#   kubectl label namespace NAME weir.dev/roll-call=true
apiVersion: weir.dev/v1alpha1
kind: ClusterFlow
metadata:
  name: roll-call
spec:
  nodes:
    - name: answer
      template:
        text: "{{ run.namespace }} was here at {{ run.scheduledAt }}"
---
apiVersion: weir.dev/v1alpha1
kind: Schedule
metadata:
  name: morning
spec:
  cron: 0 9 * * mon-fri
  timeZone: Europe/Berlin
  overlap: skip
  run:
    flowRef: {kind: ClusterFlow, name: roll-call}
---
apiVersion: weir.dev/v1alpha1
kind: ClusterSchedule
metadata:
  name: nightly-roll-call
spec:
  cron: 30 2 * * *
  timeZone: America/Los_Angeles
  jitter: 10m
  namespaceSelector:
    matchLabels: {weir.dev/roll-call: "true"}
  run:
    flowRef: {kind: ClusterFlow, name: roll-call}
