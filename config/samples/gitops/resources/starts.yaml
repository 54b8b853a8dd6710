apiVersion: weir.dev/v1alpha1
kind: Trigger
metadata:
  name: greet
spec:
  auth:
    bearer:
      tokenFrom:
        secretKeyRef: {name: greeter, key: hook}
  wait: 30s
  run:
    flowRef: {name: greet}
    input: "{{ body.name }}"
---
# It runs once. To run it again, change its name.
apiVersion: weir.dev/v1alpha1
kind: Run
metadata:
  name: smoke-1
spec:
  flowRef: {name: greet}
  input: world
