# The Run whose journals are beside this file. Its executor was lost in the second turn's call to /look/2.
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata: {name: order}
spec:
  nodes:
    - {name: rest, wait: {for: 1ms}}
    - {name: pay, http: {connection: api, path: /pay, body: {item: "{{ input }}"}}}
    - {name: look, retry: {backoff: 1ms}, http: {connection: api, method: GET, path: "/look/{{ run.input }}"}}
  edges: [{from: rest, to: pay}, {from: pay, to: look}]
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata: {name: main}
spec:
  nodes:
    - {name: large, transform: {expression: "'golden ' * 20000"}}
    - {name: ask, llm: {prompt: "{{ run.input }}"}}
    - {name: more, while: {condition: "nodes.more.iteration < 2"}}
    - {name: each, forEach: {items: ["{{ nodes.more.iteration }}"], node: one}}
    - {name: one, flow: {name: order}}
    - {name: log, state: {operation: append, key: log, value: "{{ input[0] }}"}}
    - {name: finish, end: {value: ["{{ nodes.large.output | length }}", "{{ nodes.ask.output }}", "{{ state.log }}"]}}
  edges:
    - {from: large, to: ask}
    - {from: ask, to: more}
    - {from: more, outcome: continue, to: each}
    - {from: each, to: log}
    - {from: log, to: more}
    - {from: more, outcome: done, to: finish}
---
apiVersion: weir.dev/v1alpha1
kind: Run
metadata: {name: golden}
spec: {flowRef: {name: main}, input: Hello, state: {log: [begun]}}
