# The Secret `greeter`, with the keys `api` and `hook`, is kept out of Git.
apiVersion: weir.dev/v1alpha1
kind: Model
metadata:
  name: default
spec:
  provider: openai
  model: local
  url: http://models/v1
  apiKeyFrom:
    secretKeyRef: {name: greeter, key: api}
---
apiVersion: weir.dev/v1alpha1
kind: Connection
metadata:
  name: guestbook
spec:
  http:
    url: http://guestbook/api
---
apiVersion: weir.dev/v1alpha1
kind: ExecutorPool
metadata:
  name: small
spec:
  maxReplicas: 1
