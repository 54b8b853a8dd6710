# Three kinds of people in one namespace. See docs/security.md.
#
#   kubectl apply -n NAMESPACE -f config/samples/roles.yaml
#
# Authors and integrators write Weir's objects. Neither may create pods, and so neither may write an ExecutorPool.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: weir-authors
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-edit}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: authors}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: integrators}
---
# Integrators may also read the Secret `shop`, and so create or change a Model or Connection that names it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shop-secret
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [shop], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shop-secret
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shop-secret}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: integrators}
---
# Reviewers decide the Approvals that name them, and write nothing else.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: weir-reviewers
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-review}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: support}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: finance}
---
# Any author's Flow may use this. Only an integrator may change where its token goes.
apiVersion: weir.dev/v1alpha1
kind: Connection
metadata:
  name: orders
spec:
  http:
    url: https://shop.example.com/api/orders
    bearerTokenFrom:
      secretKeyRef: {name: shop, key: token}
