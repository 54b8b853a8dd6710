# Looks an order up on an MCP server, and has a remote A2A agent plan its delivery. Put in your own two URLs, then:
#   weir run config/samples/protocols.yaml --input 4411
apiVersion: weir.dev/v1alpha1
kind: Connection
metadata: {name: orders}
spec:
  mcp: {url: "http://localhost:8000/mcp", allow: [get_order]}
---
apiVersion: weir.dev/v1alpha1
kind: Connection
metadata: {name: planner}
spec:
  a2a: {url: "http://localhost:9000"}
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata: {name: delivery}
spec:
  nodes:
    - {name: order, mcp: {connection: orders, tool: get_order, arguments: {id: "{{ input }}"}}}
    - {name: plan, timeout: 1h, a2a: {connection: planner, message: "Plan the delivery of this order: {{ input }}"}}
  edges:
    - {from: order, to: plan}
