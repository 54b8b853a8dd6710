# Reads every PDF under a bucket's prefix, takes two fields from each, and writes them as CSV. A damaged file is
# reported and stops nothing. Point the Connection at your own bucket first.
#
#   kubectl create secret generic invoices --from-literal id=... --from-literal key=...
#   kubectl apply -f config/samples/invoices.yaml
#   weir submit invoices --name march --watch
#   weir output march --file invoices.csv
apiVersion: weir.dev/v1alpha1
kind: Connection
metadata:
  name: invoices
spec:
  s3:
    url: https://s3.example.com
    bucket: accounts
    prefix: invoices
    accessKeyIdFrom:
      secretKeyRef: {name: invoices, key: id}
    secretAccessKeyFrom:
      secretKeyRef: {name: invoices, key: key}
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: invoice
spec:
  nodes:
    - {name: text, file: {connection: invoices}}
    # For layouts that vary, put an `llm` with a `schema` here.
    - name: fields
      transform:
        expression: |
          {'file': run.input.path,
           'number': re.search(r'Invoice (\S+)', input).group(1),
           'total': float(re.search(r'Total: ([\d.]+)', input).group(1))}
  edges:
    - {from: text, to: fields}
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: invoices
spec:
  nodes:
    - name: list
      files: {connection: invoices, operation: list, arguments: {pattern: "*.pdf", recursive: true}}
    - {name: each, forEach: {node: one, concurrency: 16, onItemError: skip}}
    - {name: one, flow: {name: invoice}}
    - {name: table, convert: {to: csv, columns: [file, number, total]}}
    - name: save
      files: {operation: write, arguments: {path: invoices.csv, content: "{{ input }}"}}
    - name: summary
      transform:
        expression: |
          {'read': len(nodes.each.output),
           'failures': [{'file': f.item.path, 'error': f.error} for f in nodes.each.failures]}
  edges:
    - {from: list, to: each}
    - {from: each, to: table}
    - {from: table, to: save}
    - {from: save, to: summary}
