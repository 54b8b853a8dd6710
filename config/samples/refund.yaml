# A person approves each refund, and may correct its amount, before it is paid.
# Point the Connection at your own service first.
#
#   weir run config/samples/refund.yaml      # asks at the terminal
#
#   kubectl apply -f config/samples/refund.yaml
#   kubectl get approvals
#   weir approve refund-4411 --edit amount=80 --note "Less shipping"
apiVersion: weir.dev/v1alpha1
kind: Connection
metadata:
  name: shop
spec:
  http:
    url: https://shop.example.com/api
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: refund
spec:
  nodes:
    - name: review
      approval:
        prompt: "Refund {{ input.amount }} on order {{ input.order }}?"
        reviewers: {groups: [support]}
        editable: [amount]
        expiresAfter: 4h
        onExpiry: escalate
        escalateTo: {groups: [finance]}
        notify: announce
    - name: announce
      http:
        connection: shop
        path: /chat
        body:
          to: "{{ input.users + input.groups }}"
          text: "{{ input.prompt }} Decide with: weir approve {{ input.run }}"
    - {name: pay, http: {connection: shop, path: /refunds, body: "{{ input }}"}}
    - {name: decline, template: {text: "No refund: {{ nodes.review.note }}"}}
  edges:
    - {from: review, to: pay}
    - {from: review, outcome: rejected, to: decline}
---
apiVersion: weir.dev/v1alpha1
kind: Run
metadata:
  name: refund-4411
spec:
  flowRef:
    name: refund
  input: {order: 4411, amount: 90}
