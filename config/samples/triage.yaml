# Has a model sort a ticket: a bug is filed in a tracker, and a question is answered.
# Point the Model and the Connection at your own services first.
#
#   export WEIR_SECRET_TRIAGE_MODEL_KEY=... WEIR_SECRET_TRIAGE_TRACKER_KEY=...
#   weir run config/samples/triage.yaml --input "How do I export a report?"
#
#   kubectl create secret generic triage --from-literal model-key=... --from-literal tracker-key=...
#   kubectl apply -f config/samples/triage.yaml
apiVersion: weir.dev/v1alpha1
kind: Model
metadata:
  name: default
spec:
  provider: openai
  model: gpt-4o-mini
  # Any server with /chat/completions will do, such as llama-server, vLLM or Ollama.
  url: https://api.openai.com/v1
  apiKeyFrom:
    secretKeyRef: {name: triage, key: model-key}
  price: {input: 0.15, output: 0.6}
---
apiVersion: weir.dev/v1alpha1
kind: Connection
metadata:
  name: tracker
spec:
  http:
    url: https://tracker.example.com/api
    headers:
      - name: x-api-key
        valueFrom:
          secretKeyRef: {name: triage, key: tracker-key}
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: triage
spec:
  nodes:
    - {name: sort, classify: {categories: [question, bug]}}
    - {name: file, http: {connection: tracker, path: /issues, body: {title: "{{ input }}"}}}
    - {name: answer, llm: {prompt: "Answer briefly: {{ input }}"}}
    - {name: sorry, template: {text: "We could not file this: {{ nodes.file.error }}"}}
  edges:
    - {from: sort, outcome: bug, to: file, name: is-bug}
    - {from: sort, outcome: question, to: answer}
    - {from: file, outcome: failed, to: sorry}
---
apiVersion: weir.dev/v1alpha1
kind: Run
metadata:
  name: ticket-17
spec:
  flowRef:
    name: triage
  input: Export crashes
