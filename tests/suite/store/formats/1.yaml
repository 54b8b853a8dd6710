# Journal objects of format 1. Never edit them: users have ones like them.
---
apiVersion: weir.dev/v1alpha1
kind: Journal
metadata: {name: log-8d199e37254f0dcc491fa9462ad4d6cc-0}
spec:
  format: 1
  epoch: 1
  writer: writer-1
  sealed: true
  stored: 4096
  data: "CgAAAKAABQAAAGZpcnN0"
---
apiVersion: weir.dev/v1alpha1
kind: Journal
metadata: {name: log-8d199e37254f0dcc491fa9462ad4d6cc-1}
spec:
  format: 1
  epoch: 2
  writer: writer-2
  sealed: false
  stored: 4096
  data: "nQAAAPCOAAYAAABzZWNvbmQBjQAAAHsid2VpckJsb2IiOjEsImlkIjoiMDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWYiLCJjaHVua3MiOjIsInNoYTI1NiI6IjdkOGY0OWVkMWU5YWFiZTNkNTI5ZDk4ZmJiNWU0MmRlMjkwYjMxZDMwYzVmNTJmMWJkMzNiYTk2OTJjZDc4MzMifQ=="
---
apiVersion: weir.dev/v1alpha1
kind: Journal
metadata: {name: blob-0123456789abcdef0123456789abcdef-0}
spec:
  format: 1
  epoch: 2
  writer: writer-2
  sealed: false
  stored: 4096
  data: "BQAAAFB0"
---
apiVersion: weir.dev/v1alpha1
kind: Journal
metadata: {name: blob-0123456789abcdef0123456789abcdef-1}
spec:
  format: 1
  epoch: 2
  writer: writer-2
  sealed: false
  stored: 4096
  data: "aGlyZA=="
