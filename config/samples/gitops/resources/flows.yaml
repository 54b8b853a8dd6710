apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: wording
spec:
  nodes:
    - name: say
      template:
        text: "Hello, {{ input }}"
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: greet
spec:
  pool: small
  nodes:
    - name: word
      flow:
        name: wording
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: sign
spec:
  pool: small
  nodes:
    - name: write
      llm:
        prompt: "Write one line for the guestbook of {{ input }}"
    - name: post
      http:
        connection: guestbook
        path: /entries
        body: {text: "{{ input }}"}
  edges:
    - {from: write, to: post}
