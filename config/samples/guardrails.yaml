# Answers a customer: masks personal data, refuses jailbreaks, refines a draft, and checks it before it goes out.
# It uses the Model named `default`; triage.yaml shows one.
#
#   weir run model.yaml config/samples/guardrails.yaml --input "I am ann@example.com. How do I export a report?"
apiVersion: weir.dev/v1alpha1
kind: Flow
metadata:
  name: support-reply
spec:
  nodes:
    - name: screen
      guardrails:
        action: mask
        checks: [pii, secrets, jailbreak]
    - name: refine
      critic: {writer: write, reviewer: review, threshold: 7}
    - name: write
      llm: {instructions: You answer customers of a reporting tool in three sentences.}
    - name: review
      llm: {instructions: You are a strict editor of support replies.}
    - name: links
      guardrails:
        action: mask
        allowedDomains: [example.com]
    - name: check
      verify:
        assertions:
          - expression: nodes.refine.score >= 5
          - expression: len(input) <= 1000
    - name: decline
      template: {text: We cannot answer this automatically. A colleague will write to you.}
  edges:
    - {from: screen, to: refine}
    - {from: screen, outcome: blocked, to: decline}
    - {from: refine, to: links}
    - {from: links, to: check}
    - {from: check, outcome: verify_failed, to: decline}
