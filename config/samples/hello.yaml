# Reads a log, and says whether somebody should look at it. It needs no cluster, key or network.
#
#   weir run config/samples/hello.yaml
#   weir run config/samples/hello.yaml --input-file app.log
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: hello
spec:
  nodes:
    - name: about
      note:
        text: Errors and warnings are found side by side. Three errors raise an alert.
    - name: lines
      transform:
        expression: "[line.strip() for line in input.splitlines() if line.strip()]"
    - name: errors
      transform:
        expression: "[line.split('ERROR', 1)[1].strip(' :]') for line in input if 'ERROR' in line]"
    - name: warnings
      transform:
        expression: "[line for line in input if 'WARN' in line]"
    - name: found
      parallel:
        merge: object
    - name: serious
      condition:
        expression: len(input.errors) >= 3
    - name: alert
      template:
        text: |-
          ALERT: {{ input.errors | length }} errors and {{ input.warnings | length }} warnings in {{ nodes.lines.output | length }} lines
          {%- for error in (input.errors | unique | list)[:10] %}
            {{ input.errors | select('eq', error) | list | length }} × {{ error }}
          {%- endfor %}
    - name: calm
      template:
        text: "All is well: {{ input.errors | length }} errors and {{ input.warnings | length }} warnings"
  edges:
    - {from: lines, to: errors}
    - {from: lines, to: warnings}
    - {from: errors, to: found}
    - {from: warnings, to: found}
    - {from: found, to: serious}
    - {from: serious, outcome: true, to: alert}
    - {from: serious, outcome: false, to: calm}
---
apiVersion: weir.dev/v1alpha1
kind: Run
metadata:
  name: hello
spec:
  flowRef:
    name: hello
  input: |
    09:14:02 INFO  checkout started
    09:14:07 WARN  payments answered in 4.8 s
    09:14:09 ERROR payments timed out
    09:14:11 WARN  retrying order 4411
    09:14:16 ERROR payments timed out
    09:14:16 ERROR order 4411 was not placed
    09:14:20 INFO  payments recovered
