# A chart around plain manifests, which also work without it. See docs/gitops.md.
apiVersion: v2
name: greeter
version: 0.1.0
