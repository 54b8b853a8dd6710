images:
  - kind: Deployment
    path: spec/template/metadata/annotations/weir.dev\/executor-image
