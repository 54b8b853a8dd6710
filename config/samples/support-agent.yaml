# A support agent that remembers its conversation, looks orders up, and needs a person's yes to refund one.
# Point the Model and the Connection at your own services first.
#
#   export WEIR_SECRET_SUPPORT_MODEL_KEY=... WEIR_SECRET_SUPPORT_SHOP_KEY=...
#   weir run config/samples/support-agent.yaml --store chat.db --conversation ann --input "Where is order 4411?"
#   weir run config/samples/support-agent.yaml --store chat.db --conversation ann --input "Then refund it."
apiVersion: weir.dev/v1alpha1
kind: Model
metadata:
  name: support
spec:
  provider: openai
  model: gpt-4o-mini
  url: https://api.openai.com/v1
  apiKeyFrom:
    secretKeyRef: {name: support, key: model-key}
  price: {input: 0.15, output: 0.6}
---
apiVersion: weir.dev/v1alpha1
kind: Connection
metadata:
  name: shop
spec:
  http:
    url: https://shop.example.com/api
    headers:
      - name: x-api-key
        valueFrom:
          secretKeyRef: {name: support, key: shop-key}
---
apiVersion: weir.dev/v1alpha1
kind: Skill
metadata:
  name: refunds
spec:
  description: For customers who want their money back.
  instructions: Read the policy, look the order up, and refund it only if the policy allows.
  files:
    policy: Refund an order that is over 7 days late, or that was delivered damaged in the last 30 days.
  tools:
    - {node: refund, description: Refunds a whole order, requireApproval: true}
  nodes:
    - name: refund
      http:
        connection: shop
        path: /refunds
        body:
          order: "{{ fromAi('order', 'INTEGER', {required: true}) }}"
          reason: "{{ fromAi('reason', 'STRING', {required: true, options: ['late', 'damaged']}) }}"
          issuedBy: weir
---
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: support
spec:
  budget: {cost: "0.05"}
  concurrency: {key: "{{ run.conversation }}"}
  nodes:
    - name: helper
      agent:
        model: support
        instructions: You answer a shop's customers, briefly. Never guess about an order.
        memory: {window: 10, ttl: 7d}
        guardrails:
          inbound: {checks: [card, secrets], action: mask}
        tools:
          - {node: order}
          - {skill: refunds}
    - name: order
      description: Gives an order's items, dates and state
      http:
        connection: shop
        method: GET
        path: "/orders/{{ fromAi('id', 'INTEGER', {required: true, description: 'The order number'}) }}"
